// The form that says what the policy would make of a request.

/** @import { Explanation, SampleResponse } from "#api" */
import { call } from "../api.js";
import { h, patch } from "../dom.js";
import { prose } from "../format.js";
import { field, form, labelled, submit } from "../forms.js";
import { derivationSteps } from "../lists.js";
import { aside, badge, card, code, empty, notice } from "../parts.js";

export function explainer() {
  const hint = () => empty("Try a request", "See which rules apply to it, and when it is refused.");
  const result = h("div", { "aria-live": "polite" }, hint());
  const fields = [
    h(
      "div",
      "pair",
      field("Method", "method", { value: "GET", required: true }),
      field("Path or URL", "target", { placeholder: "/api/items?page=2", required: true }),
    ),
    field("Connection from", "peer", { placeholder: "An address (optional)" }),
    field("Account", "user", { placeholder: "Stands in for a credential (optional)" }),
    labelled(
      "Headers",
      h("textarea", { name: "headers", rows: 2, placeholder: "X-Forwarded-For: 203.0.113.7" }),
    ),
    labelled("Body", h("textarea", { name: "body", rows: 2 })),
  ];
  const question = form("explain", fields, submit("Explain"), async (value) => {
    patch(result, hint());
    const body = {
      method: value("method").toUpperCase(),
      target: value("target"),
      headers: value("headers")
        .split(/\s*\n\s*/)
        .filter(Boolean),
      peer: value("peer") || undefined,
      user: value("user") || undefined,
      body: value("body") || undefined,
    };
    patch(result, explanation(await call("POST /v1/explain", { body })));
  });
  const both = h("div", { class: "columns explainer", "data-keep": true }, question, result);
  return card("Explain a request", "Spends no quota", both);
}

/** @param {Explanation} explained */
function explanation({ outcome, notes, readings, charges, client, first, refusal }) {
  const matches = readings.flatMap(({ method, host, path, origin, rules }) => [
    h("h3", "", "Read as ", code(`${method} ${host ?? ""}${path}`), aside(origin)),
    h(
      "ul",
      "rows",
      rules.map(({ rule, applies, why }) =>
        h("li", "", h("div", "", rule, aside(prose(why))), applies && badge("info", "Applies")),
      ),
    ),
  ]);
  const costs = charges.map(({ rule, key, cost, limits, options }) => {
    const terms = [...limits.map(([, rate]) => rate), ...options].join(", ");
    return h("li", "", h("div", "", `${rule} charges ${cost} to `, code(key), aside(terms)));
  });
  return [
    notice(notes.length ? "warn" : "info", "Outcome", [
      prose(outcome),
      notes.map((note) => h("p", "", prose(note))),
    ]),
    matches,
    costs.length > 0 && [h("h3", "", "Charges"), h("ul", "rows", costs)],
    h("h3", "", "Address"),
    derivationSteps(client),
    sample("First answer", first),
    refusal && sample("Refusal", refusal),
  ];
}

/** @param {string} title @param {SampleResponse} answer */
function sample(title, { status, headers, body }) {
  const lines = Object.entries(headers).map(([name, value]) => `${name}: ${value}`);
  const text = [status, ...lines, body && `\n${body}`].filter(Boolean).join("\n");
  return text ? [h("h3", "", title), h("pre", "", text)] : null;
}
