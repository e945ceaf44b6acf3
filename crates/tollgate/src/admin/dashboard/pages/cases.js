/** @import { Case, CaseStatus } from "#api" */
import { dismiss, suspend } from "../actions.js";
import { by, call, mayAct, ofAccount } from "../api.js";
import { h } from "../dom.js";
import { clientLink, count, date, route, when, words } from "../format.js";
import { form, labelled, submit } from "../forms.js";
import { caseStatus, caseTable, PAGE_SIZE, pager, storeScope, suspensionNotice } from "../lists.js";
import { refresh } from "../live.js";
import { aside, card, empty, facts, heading, tabs } from "../parts.js";
import { accountCard } from "./client.js";

const STATUSES = ["open", "suspended", "dismissed", "all"];

/** @type {import("../live.js").Page} */
export async function cases(query) {
  const status = query.get("status") ?? "open";
  const page = await call("GET /v1/cases", {
    query: {
      status: status === "all" ? null : /** @type {CaseStatus} */ (status),
      cursor: query.get("cursor"),
      limit: PAGE_SIZE,
    },
  });
  const none = status === "open" ? "Nothing to review" : "No such cases";
  return [
    heading(
      "Cases",
      "Accounts that a watch has flagged for a person to review.",
      tabs(
        "Status",
        STATUSES.map((own) => [words(own), route("cases", { status: own }), own === status]),
      ),
    ),
    card(
      `${words(status)} cases`,
      storeScope(),
      page.cases.length
        ? caseTable(page.cases)
        : empty(none, "The policy's watches open a case when an account behaves like a scraper."),
      pager("cases", query, page.next_cursor),
    ),
  ];
}

/** @type {import("../live.js").Page} */
export async function caseFile(query) {
  const id = query.get("id") ?? "-";
  const found = await call("GET /v1/cases/{id}", { path: { id } });
  const account = await call("GET /v1/accounts/{id}", ofAccount(found.account));
  const { decision } = found;
  return [
    heading(
      ["Case on ", clientLink({ id: account.id, kind: "user" })],
      [caseStatus(found), ` Opened by the watch “${found.watch}”, `, when(found.opened_at)],
      found.status === "open" && dismiss(found.id),
      !account.suspension && suspend(account.id),
    ),
    suspensionNotice(account.id, account.suspension),
    h(
      "div",
      { class: "columns", "data-key": "file" },
      evidence(found),
      h(
        "div",
        "page",
        decision &&
          card(
            "Decision",
            when(decision.at),
            facts([
              ["By", decision.by],
              ["Reason", decision.reason],
            ]),
          ),
        card("Notes", storeScope(), notes(found), mayAct() && noteForm(id)),
        accountCard(account),
      ),
    ),
  ];
}

/** @param {Case} found */
function evidence({ summary, evidence: { from, to, counts, samples } }) {
  /** @type {[string, string][]} */
  const amounts = Object.entries(counts).map(([name, value]) => [words(name), count(value)]);
  return card(
    "Evidence",
    null,
    h("p", "lead", summary),
    facts([["From", date(from)], ["To", date(to)], ...amounts]),
    samples.length > 0 && [h("h3", "", "Sample requests"), h("pre", "", samples.join("\n"))],
  );
}

/** @param {Case} found */
function notes({ notes }) {
  if (!notes.length)
    return empty("No notes yet", "Keep what you learn here for the next reviewer.");
  const lines = notes.map(({ at, by, text }) =>
    h("li", "", h("div", "", aside(`${by}, `, when(at)), h("p", "note", text))),
  );
  return h("ul", "rows", lines);
}

/** @param {string} id */
const noteForm = (id) =>
  form(
    "new-note",
    labelled("New note", h("textarea", { name: "text", rows: 3, required: true })),
    submit("Add note", ""),
    async (value, element) => {
      const body = { text: value("text"), by: by() };
      await call("POST /v1/cases/{id}/notes", { path: { id }, body });
      element.reset();
      await refresh();
    },
  );
