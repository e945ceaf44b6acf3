/** @import { Overview, Refusal, TopClient, TotalTraffic } from "#api" */
/** @import { Child } from "../dom.js" */
import { call } from "../api.js";
import { chart, legend, sparkline } from "../charts.js";
import { h } from "../dom.js";
import { clientLink, compact, count, plural, prose, route, sum, when, words } from "../format.js";
import { refusalTable, storeScope, THIS_INSTANCE } from "../lists.js";
import { aside, badge, card, empty, heading, notice, table, tabs } from "../parts.js";

const PERIODS = /** @type {const} */ ([5, 15, 60]);

/** @type {import("../live.js").Page} */
export async function overview(query) {
  const minutes = PERIODS.find((period) => String(period) === query.get("minutes")) ?? 5;
  const [data, { refusals }] = await Promise.all([
    call("GET /v1/overview", { query: { minutes } }),
    call("GET /v1/refusals", { query: { limit: 50 } }),
  ]);
  const { instance } = data;
  const topScope = data.estimated ? `${THIS_INSTANCE}, estimated` : THIS_INSTANCE;
  const periods = tabs(
    "Period",
    PERIODS.map((own) => [`${own} min`, route("overview", { minutes: own }), own === minutes]),
  );
  return [
    heading(
      "Overview",
      [`Instance ${instance.id} · version ${instance.version} · started `, when(instance.started)],
      periods,
    ),
    instance.mode !== "enforce" &&
      notice("warn", `The policy's mode is ${instance.mode}`, "Nobody is refused, banned or not."),
    data.health
      .filter(({ state }) => state === "problem")
      .map(({ name, detail }) => notice("bad", `${words(name)} has a problem`, prose(detail))),
    figures(data),
    card(
      "Requests",
      `${THIS_INSTANCE}, per ${data.step_seconds} s`,
      chart(data.total, data.start, data.step_seconds),
      h("div", "legend", legend()),
    ),
    h(
      "div",
      { class: "columns three", "data-key": "clients" },
      card("Most refused", topScope, top(data.most_refused, "Nobody was refused")),
      card("Busiest", topScope, top(data.busiest, "No clients yet")),
      card("Health", THIS_INSTANCE, health(data)),
    ),
    card("By rule", THIS_INSTANCE, rules(data)),
    card(
      "Latest refusals",
      h("a", { href: route("refusals") }, "See all"),
      refusals.length
        ? refusalTable(onePerClient(refusals))
        : empty("No refusals yet", "Each one appears here, with its reason."),
    ),
  ];
}

/** So that one busy client does not fill the list. @param {Refusal[]} refusals */
function onePerClient(refusals) {
  const clients = refusals.map(({ user, client }) => user ?? client.key);
  return refusals
    .filter(({ user, client }, at) => clients.indexOf(user ?? client.key) === at)
    .slice(0, 5);
}

/** @param {Overview} data */
function figures({ total, counts }) {
  const of = (/** @type {keyof TotalTraffic} */ name) => sum(total[name]);
  const all = of("allowed") + of("refused") + of("shadow_refused") + of("blocked");
  const refused = of("refused") + of("blocked");
  /** @param {string} page @param {string} name @param {number} value @param {string} detail */
  const figure = (page, name, value, detail, whose = THIS_INSTANCE) =>
    h(
      "a",
      { class: "card figure", href: route(page) },
      h("span", "", name, h("span", "corner", whose)),
      h("strong", "", compact(value)),
      aside(detail),
    );
  const share = `${all ? ((refused / all) * 100).toFixed(1) : 0}% of requests`;
  const suspended = `${plural(counts.suspended_accounts, "account")} suspended`;
  return h(
    "div",
    { class: "figures", "data-key": "figures" },
    figure("policy", "Requests", all, `${plural(counts.clients, "client")} tracked`),
    figure("refusals", "Refused", refused, share),
    figure("bans", "Bans", counts.bans, "In force now", storeScope()),
    figure("cases", "Open cases", counts.open_cases, suspended, storeScope()),
  );
}

/** @param {TopClient[]} clients @param {string} none */
function top(clients, none) {
  if (!clients.length) return empty(none, "Clients are ranked here as requests arrive.");
  return table(
    clients,
    ({ client, kind }) => `${kind} ${client}`,
    [
      ["Client", ({ client, kind }) => clientLink({ id: client, kind }), "wide"],
      ["Requests", ({ requests }) => compact(requests), "number"],
      ["Refused", ({ refused }) => amount(refused, "bad"), "number"],
    ],
    "narrow",
  );
}

/** @param {number} value @param {string} tone */
const amount = (value, tone) => h("span", value ? `amount ${tone}` : "muted", count(value));

/** @param {Overview} data */
function rules({ rules }) {
  if (!rules.length)
    return empty("No rule has matched", "Rules appear here as they count requests.");
  return table(rules, ({ rule }) => rule, [
    ["Rule", ({ rule }) => h("strong", "", rule)],
    ["Traffic", (rule) => sparkline(rule, `Requests to ${rule.rule}`), "wide"],
    ["Allowed", ({ allowed }) => count(sum(allowed)), "number"],
    ["Refused", ({ refused }) => amount(sum(refused), "bad"), "number"],
    ["Would be refused", ({ shadow_refused }) => amount(sum(shadow_refused), "warn"), "number"],
  ]);
}

/** @param {Overview} data */
function health({ health }) {
  /** @type {Record<string, () => Child>} */
  const states = {
    ok: () => badge("good", "OK"),
    problem: () => badge("bad", "Problem"),
    off: () => badge("plain", "Not set up"),
  };
  const lines = health.map(({ name, state, detail }) =>
    h(
      "li",
      "",
      h("div", "", words(name), state !== "off" && aside(prose(detail))),
      states[state]?.(),
    ),
  );
  return h("ul", "rows", lines);
}
