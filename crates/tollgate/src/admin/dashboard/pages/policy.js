/** @import { Rule } from "#api" */
import { call } from "../api.js";
import { h } from "../dom.js";
import { count, prose, sum, when, words } from "../format.js";
import { THIS_INSTANCE } from "../lists.js";
import { aside, badge, card, code, facts, heading, notice, table } from "../parts.js";
import { explainer } from "./explain.js";

/** @type {import("../live.js").Page} */
export async function policy() {
  const { file, mode, loaded_at, last_reload, warnings, site_tiers, rules, watches } = await call(
    "GET /v1/policy",
    {},
  );
  const siteTiers = Object.entries(site_tiers);
  return [
    heading(
      "Policy",
      [file && [code(file), " · "], last_reload?.ok ? "reloaded " : "loaded ", when(loaded_at)],
      badge(mode === "enforce" ? "good" : "warn", `Mode: ${mode}`),
    ),
    last_reload?.ok === false &&
      notice("bad", "The last reload failed, so the earlier policy still holds", [
        when(last_reload.at),
        h("pre", "", last_reload.error),
      ]),
    warnings.length > 0 &&
      notice(
        "warn",
        "Warnings",
        warnings.map((warning) => h("p", "note", prose(warning))),
      ),
    card("Rules in force", "Counts are this instance's", ruleTable(rules)),
    siteTiers.length > 0 && card("Tiers set by the origin", null, facts(siteTiers)),
    watches.length > 0 &&
      card(
        "Watches",
        THIS_INSTANCE,
        table(watches, ({ name }) => name, [
          ["Watch", ({ name }) => h("strong", "", name)],
          ["Matches", ({ match }) => patterns(match), "wide"],
          ["Kind", ({ kind }) => kind && words(kind)],
          [
            "Then",
            ({ suspends }) =>
              suspends ? badge("bad", "Suspends") : badge("plain", "Opens a case"),
          ],
        ]),
      ),
    explainer(),
  ];
}

/** @param {string[]} match */
const patterns = (match) =>
  match.length ? match.map((pattern) => h("div", "", code(pattern))) : "Every request";

/** @param {Rule[]} rules */
const ruleTable = (rules) =>
  table(rules, ({ name }) => name, [
    [
      "Rule",
      ({ name, mode, built_in }) => [
        h("strong", "", name),
        mode !== "enforce" && [" ", badge("warn", words(mode))],
        built_in && aside("built in"),
      ],
    ],
    [
      "Matches",
      ({ match, hosts, when, built_in }) => [
        (match.length > 0 || !built_in) && patterns(match),
        aside([when, ...hosts].filter(Boolean).join(", ")),
      ],
      "wide",
    ],
    [
      "Limits",
      ({ exempt, limits, key, options }) =>
        exempt
          ? badge("good", "Exempt")
          : [
              limits.map(({ rate }) => rate).join(", "),
              aside([`by ${key.join(" and ")}`, ...options].join(", ")),
            ],
    ],
    ["Matched", ({ counts }) => count(sum(Object.values(counts))), "number"],
    [
      "Refused",
      ({ counts: { refused, shadow_refused } }) => [
        count(refused),
        shadow_refused > 0 && aside(`${count(shadow_refused)} in shadow`),
      ],
      "number",
    ],
  ]);
