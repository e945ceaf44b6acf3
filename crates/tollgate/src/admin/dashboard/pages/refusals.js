/** @import { Check, Refusal } from "#api" */
/** @import { Client } from "../api.js" */
import { ApiError, call } from "../api.js";
import { gauge } from "../charts.js";
import { h } from "../dom.js";
import { clientLink, date, duration, plural, prose, route, when } from "../format.js";
import { filter } from "../forms.js";
import { culprit, derivationSteps, refusalTable, THIS_INSTANCE } from "../lists.js";
import {
  aside,
  badge,
  card,
  code,
  empty,
  facts,
  heading,
  linkButton,
  notice,
  table,
} from "../parts.js";

/** @type {import("../live.js").Page} */
export async function refusals(query) {
  const client = query.get("client");
  const { refusals } = await call("GET /v1/refusals", { query: { client, limit: 100 } });
  return [
    heading(
      "Refusals",
      ["Open one to see why, or search for the ", code("X-Request-Id"), " that the client got."],
      filter("refusals", "client", "Address or account", client),
    ),
    card(
      "Most recent",
      THIS_INSTANCE,
      refusals.length
        ? refusalTable(refusals)
        : empty(
            client ? `No recent refusals of ${client}` : "No refusals yet",
            "Each instance remembers its own, until it restarts.",
          ),
    ),
  ];
}

/** @type {import("../live.js").Page} */
export async function refusal(query) {
  const id = query.get("id") ?? "";
  try {
    return explain(await call("GET /v1/refusals/{id}", { path: { id } }), id);
  } catch (error) {
    if (!(error instanceof ApiError && error.status === 404)) throw error;
    const asAccount = linkButton("Look it up as an account", route("client", { id, kind: "user" }));
    return [
      heading("Why this refusal?", ["Request ", code(id)]),
      h("div", "card", empty("No record of this request", prose(error.message), asAccount)),
    ];
  }
}

/** @param {Refusal} refusal */
function verdict(refusal) {
  const check = culprit(refusal);
  const limit = check ? `${check.rate}, the limit of the rule “${check.rule}”` : "a limit";
  return {
    limit: `The client went over ${limit}`,
    shadow: `The client went over ${limit}, but passed in shadow mode`,
    ban: "The address was banned",
    suspension: "The account was suspended",
    store_down: "The shared store was down, and the policy then refuses",
  }[refusal.cause];
}

/** @param {Refusal} refusal @param {string} id */
function explain(refusal, id) {
  const { cause, user, client, repeats, retry_after, checks } = refusal;
  /** @type {Client | null} */
  const address = client.address ? { id: client.key, kind: "address" } : null;
  /** @type {Client | null} */
  const account = user === null ? null : { id: user, kind: "user" };
  return [
    heading(
      cause === "shadow" ? "Why would this be refused?" : `Why this ${refusal.status}?`,
      ["Request ", code(id)],
      account && linkButton("Open account", route("client", account)),
      address && linkButton("Open address", route("client", address)),
    ),
    notice(cause === "shadow" ? "warn" : "bad", verdict(refusal), [
      retry_after && cause !== "shadow"
        ? `It was told to retry after ${duration(retry_after)}. `
        : "",
      refusal.is_repeat
        ? "This id is one of several like refusals. The details below are the first one's."
        : "The details below are as they stood then.",
    ]),
    checks.length > 0 && card("Limits checked", THIS_INSTANCE, checkTable(checks)),
    h(
      "div",
      "columns",
      card(
        "Request",
        null,
        facts([
          ["Request", code(`${refusal.method} ${refusal.path}`)],
          ["Time", [date(refusal.at), aside(when(refusal.at))]],
          ["Account", account ? clientLink(account) : "Anonymous"],
          ["Address", address && clientLink(address)],
          ["Repeated", repeats > 0 && [`${plural(repeats, "time")}, last `, when(refusal.last_at)]],
        ]),
      ),
      card("How the address was found", null, derivationSteps(client)),
    ),
  ];
}

/** @param {Check[]} checks */
const checkTable = (checks) =>
  table(checks, (_, index) => String(index), [
    ["Rule", ({ rule, tier }) => [h("strong", "", rule), tier !== rule && aside(tier)]],
    ["Counted by", ({ key }) => code(key)],
    ["Rate", ({ rate, cost }) => [rate, cost !== 1 && aside(`costs ${cost}`)]],
    ["Used", ({ limit, remaining }) => gauge(limit - remaining, limit), "wide"],
    ["Reset after", ({ resets_in }) => (resets_in ? duration(resets_in) : ""), "number"],
    [
      "Result",
      ({ refused, shadow }) => {
        if (!refused) return badge("good", "Had room");
        return shadow ? badge("warn", "Would refuse") : badge("bad", "Refused");
      },
    ],
  ]);
