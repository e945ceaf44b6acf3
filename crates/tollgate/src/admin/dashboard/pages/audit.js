import { call } from "../api.js";
import { filter } from "../forms.js";
import { eventTable, PAGE_SIZE, pager, storeScope } from "../lists.js";
import { card, empty, heading } from "../parts.js";

/** @type {import("../live.js").Page} */
export async function audit(query) {
  const subject = query.get("subject");
  const page = await call("GET /v1/audit", {
    query: { subject, cursor: query.get("cursor"), limit: PAGE_SIZE },
  });
  const none = subject ? `Nothing on record for ${subject}` : "Nothing on record yet";
  return [
    heading(
      "Audit trail",
      "Who changed what, and why.",
      filter("audit", "subject", "Address or account", subject),
    ),
    card(
      "Changes",
      storeScope(),
      page.events.length
        ? eventTable(page.events)
        : empty(none, "Bans, resets, cases and changes to accounts appear here."),
      pager("audit", query, page.next_cursor),
    ),
  ];
}
