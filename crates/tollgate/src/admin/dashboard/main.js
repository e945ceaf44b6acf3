// The frame around the pages, and which page the address bar names.

/** @import { Page } from "./live.js" */
import { call, mayAct, messageOf, session, signIn, signOut } from "./api.js";
import { h } from "./dom.js";
import { route, words } from "./format.js";
import { scope } from "./lists.js";
import { show, stop } from "./live.js";
import { audit } from "./pages/audit.js";
import { bans } from "./pages/bans.js";
import { caseFile, cases } from "./pages/cases.js";
import { client } from "./pages/client.js";
import { overview } from "./pages/overview.js";
import { policy } from "./pages/policy.js";
import { refusal, refusals } from "./pages/refusals.js";
import { signInPage } from "./pages/sign-in.js";
import { badge, brand, button, empty, icon, linkButton, toast } from "./parts.js";
import { searchBox } from "./search.js";

const SECTIONS = /** @type {const} */ ([
  "overview",
  "refusals",
  "bans",
  "cases",
  "audit",
  "policy",
]);

/** @type {Map<string, Page>} */
const PAGES = new Map(
  Object.entries({
    overview,
    refusals,
    refusal,
    client,
    bans,
    cases,
    case: caseFile,
    audit,
    policy,
  }),
);

/** @type {Page} */
const missing = async () =>
  empty("There is no such page", "The link may be cut short.", linkButton("Overview", "#/"));

const app = /** @type {HTMLElement} */ (document.getElementById("app"));
const main = h("main", { tabindex: -1 });
const links = SECTIONS.map((name) => h("a", { href: route(name) }, icon(name), words(name)));

/** Fetched once for each session. @type {Promise<void> | null} */
let scopeKnown = null;

async function learnScope() {
  try {
    scope.isShared = (await call("GET /v1/overview", {})).instance.shared;
  } catch (error) {
    scopeKnown = null;
    throw error;
  }
}

function frame() {
  const leave = async () => {
    await signOut().catch(() => toast("Signed out here, but Tollgate could not be told."));
    askToSignIn();
  };
  return h(
    "div",
    "frame",
    button("Skip to content", () => main.focus(), "skip"),
    h("a", { href: "#/", class: "home" }, brand()),
    h("nav", { class: "sections", "aria-label": "Sections" }, links),
    searchBox(),
    h(
      "div",
      "session",
      !mayAct() && badge("info", "Read-only"),
      button("Sign out", leave, "quiet"),
    ),
    main,
  );
}

function askToSignIn(why = "") {
  stop();
  scopeKnown = null;
  main.replaceChildren();
  document.title = "Sign in · Tollgate";
  document.querySelector("dialog")?.close();
  app.replaceChildren(signInPage(why, navigate));
  app.querySelector("input")?.focus();
}

async function navigate() {
  if (location.hash.startsWith("#token=")) {
    const token = location.hash.slice("#token=".length);
    history.replaceState(null, "", route("overview"));
    try {
      await signIn(decodeURIComponent(token), "");
      app.replaceChildren();
    } catch (error) {
      if (!session()) return askToSignIn(`This link does not sign in. ${messageOf(error)}`);
    }
  }
  if (!session()) return askToSignIn();
  if (!main.isConnected) app.replaceChildren(frame());
  document.querySelector("dialog")?.close();

  const [path, ...rest] = location.hash.replace(/^#\/?/, "").split("?");
  const [name, query] = [path || "overview", new URLSearchParams(rest.join("?"))];
  const page = PAGES.get(name) ?? missing;
  document.title = `${page === missing ? "Not found" : words(name)} · Tollgate`;
  for (const link of links) {
    link.ariaCurrent = [route(name), route(`${name}s`)].includes(link.hash) ? "page" : null;
  }
  main.focus({ preventScroll: true });
  scrollTo(0, 0);
  await show(main, async () => {
    scopeKnown ??= learnScope();
    await scopeKnown;
    return page(query);
  });
}

addEventListener("hashchange", navigate);
addEventListener("sessionended", () => askToSignIn("Your session has ended. Sign in again."));
navigate();
