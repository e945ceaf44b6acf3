// Each change that an operator can make, as a button.

/** @import { RaiseRequest, Tier } from "#api" */
/** @import { Client } from "./api.js" */
/** @import { Values } from "./forms.js" */
import { by, call, ofAccount, ofClient } from "./api.js";
import { date } from "./format.js";
import { action, choice, field } from "./forms.js";

const PERIODS = [
  ["15min", "15 minutes"],
  ["1h", "1 hour"],
  ["24h", "24 hours"],
  ["7d", "7 days"],
  ["30d", "30 days"],
];

/** @param {Values} value */
const attribution = (value) => ({ reason: value("reason"), by: by() });

/** @param {string} [address] */
export const ban = (address) =>
  action(address ? "Ban" : "Ban an address", {
    title: address ? `Ban ${address}?` : "Ban an address",
    effect: "Every request from it is refused until the ban ends or is lifted.",
    fields: [
      !address &&
        field("Address or range", "address", { required: true, placeholder: "203.0.113.0/24" }),
      choice("For", "for", PERIODS, "1h"),
    ],
    verb: "Ban",
    isHarsh: true,
    async run(value) {
      const body = {
        address: address ?? value("address"),
        for: value("for"),
        ...attribution(value),
      };
      const { bans } = await call("POST /v1/bans", { body });
      return bans.map((ban) => `${ban.address} is banned until ${date(ban.until)}.`).join(" ");
    },
  });

/** @param {string} address */
export const lift = (address) =>
  action("Lift ban", {
    title: `Lift the ban on ${address}?`,
    effect: "Its requests are let in again, within its limits.",
    verb: "Lift ban",
    async run(value) {
      const request = { path: { address }, query: attribution(value) };
      const wider = (await call("DELETE /v1/bans/{address}", request)).still_covered_by;
      const rest = wider ? `, but the one on ${wider.address} still covers it` : "";
      return `The ban on ${address} is lifted${rest}.`;
    },
  });

/** @param {Client} client */
export const reset = (client) =>
  action("Reset counters", {
    title: `Reset the counters of ${client.id}?`,
    effect: "It gets its whole quota back, and its strikes are cleared. A ban or suspension stays.",
    verb: "Reset",
    async run(value) {
      await call("DELETE /v1/usage/{client}", ofClient(client, attribution(value)));
      return "The counters are reset.";
    },
  });

/** @param {Client} client @param {RaiseRequest} body */
const setLimits = ({ id, kind }, body) =>
  kind === "user"
    ? call("POST /v1/accounts/{id}", { ...ofAccount(id), body })
    : call("POST /v1/raises/{address}", { path: { address: id }, body });

/** @param {Client} client @param {Pick<Tier, "tier" | "rate">} tier */
export const raise = (client, { tier, rate }) =>
  action("Raise", {
    title: `Raise ${tier} for ${client.id}`,
    effect: `It is ${rate}. What the client has spent so far still counts.`,
    fields: [
      field("New rate", "rate", {
        required: true,
        value: rate.replace(/^\d+/, (amount) => String(Number(amount) * 2)),
      }),
      choice(
        "For",
        "for",
        client.kind === "user" ? [...PERIODS, ["", "As long as it is not restored"]] : PERIODS,
        "1h",
      ),
    ],
    verb: "Raise limit",
    async run(value) {
      const limits = { [tier]: value("rate") };
      await setLimits(client, { limits, for: value("for") || undefined, ...attribution(value) });
      return `${tier} is now ${value("rate")} for ${client.id}.`;
    },
  });

/** @param {Client} client @param {Tier} tier */
export const restore = (client, { tier, usual_rate }) =>
  action("Restore", {
    title: `Restore ${tier} for ${client.id}?`,
    effect: `It goes back to the policy's ${usual_rate}.`,
    verb: "Restore limit",
    async run(value) {
      await setLimits(client, { limits: { [tier]: null }, ...attribution(value) });
      return `${tier} is back to ${usual_rate}.`;
    },
  });

/** @param {string} id */
export const suspend = (id) =>
  action("Suspend account", {
    title: `Suspend ${id}?`,
    effect:
      "The account is refused until it is reinstated. The email to its contact includes the reason.",
    verb: "Suspend",
    isHarsh: true,
    async run(value) {
      await call("POST /v1/accounts/{id}/suspend", { ...ofAccount(id), body: attribution(value) });
      return `${id} is suspended.`;
    },
  });

/** @param {string} id */
export const reinstate = (id) =>
  action("Reinstate", {
    title: `Reinstate ${id}?`,
    effect: "Its requests are let in again, within its limits.",
    verb: "Reinstate",
    async run(value) {
      await call("POST /v1/accounts/{id}/reinstate", {
        ...ofAccount(id),
        body: attribution(value),
      });
      return `${id} is reinstated.`;
    },
  });

/** @param {string} id */
export const dismiss = (id) =>
  action("Dismiss", {
    title: "Dismiss this case?",
    effect: "It is closed for good. The watch may open another.",
    verb: "Dismiss case",
    async run(value) {
      await call("POST /v1/cases/{id}/dismiss", { path: { id }, body: attribution(value) });
      return "The case is dismissed.";
    },
  });
