// The admin API, and the session that this tab holds with it.

/** @import { Role, Routes, Usage } from "#api" */
/** @typedef {{token: string, role: Role, name: string}} Session */
/** @typedef {{id: string, kind: Usage["kind"]}} Client */
/** @typedef {Record<string, string | number | boolean | null | undefined>} Query */

// With the path, so that two instances behind one host name keep their own sessions.
const STORED = `tollgate-session:${location.pathname}`;
const TIMEOUT_MS = 20_000;

export class ApiError extends Error {
  /** @param {number} status 0 if there was no answer @param {string} detail */
  constructor(status, detail) {
    super(detail.charAt(0).toUpperCase() + detail.slice(1) + (/[.?]$/.test(detail) ? "" : "."));
    this.status = status;
  }
}

/** @returns {Session | null} */
export const session = () => JSON.parse(sessionStorage.getItem(STORED) ?? "null");

export const mayAct = () => session()?.role === "admin";

/** Who the audit trail names. */
export const by = () => session()?.name || "dashboard";

/** @param {string} path @param {Query} query */
export function withQuery(path, query) {
  const pairs = Object.entries(query).flatMap(([name, value]) =>
    value ? [[name, String(value)]] : [],
  );
  return pairs.length ? `${path}?${new URLSearchParams(pairs)}` : path;
}

/**
 * @template {keyof Routes} Route
 * @param {Route} route @param {Routes[Route]["request"]} request @param {string} token
 * @returns {Promise<Routes[Route]["response"]>}
 */
async function exchange(route, request, token) {
  /** @type {{path?: Record<string, string>, query?: Query, body?: object}} */
  const { path = {}, query = {}, body } = request;
  const [method, template = ""] = route.split(" /");
  const url = template.replace(/{(\w+)}/, (_, name) => encodeURIComponent(path[name] ?? ""));
  const response = await fetch(withQuery(url, query), {
    method,
    headers: {
      Authorization: `Bearer ${token}`,
      ...(body && { "Content-Type": "application/json" }),
    },
    body: body && JSON.stringify(body),
    cache: "no-store",
    signal: AbortSignal.timeout(TIMEOUT_MS),
  }).catch(() => {
    throw new ApiError(0, "Tollgate does not answer");
  });
  if (response.ok) return response.status === 204 ? null : response.json();
  // A proxy in between may answer with a page of its own.
  const problem = await response.json().catch(() => ({}));
  throw new ApiError(response.status, problem.detail ?? `the answer was ${response.status}`);
}

/**
 * @template {keyof Routes} Route
 * @param {Route} route @param {Routes[Route]["request"]} request
 */
export async function call(route, request) {
  const token = session()?.token;
  if (!token) throw new ApiError(401, "you are signed out");
  try {
    return await exchange(route, request, token);
  } catch (error) {
    if (error instanceof ApiError && error.status === 401 && session()?.token === token) {
      sessionStorage.removeItem(STORED);
      dispatchEvent(new Event("sessionended"));
    }
    throw error;
  }
}

// These put the id in the query, where no URL parser changes it.

/** @param {string} id */
export const ofAccount = (id) => ({ path: { id: "-" }, query: { id } });

/** @param {Client} client @param {{reason?: string, by?: string}} [more] */
export const ofClient = ({ id, kind }, more) => ({
  path: { client: "-" },
  query: { id, kind, ...more },
});

/** Trades a token, which is not kept, for a session. @param {string} secret @param {string} name */
export async function signIn(secret, name) {
  if (!/^[ -~]+$/.test(secret)) throw new ApiError(401, "a token has only ASCII characters");
  const { token, role } = await exchange("POST /v1/session", {}, secret);
  sessionStorage.setItem(STORED, JSON.stringify({ token, role, name }));
}

export async function signOut() {
  try {
    await call("DELETE /v1/session", {});
  } finally {
    sessionStorage.removeItem(STORED);
  }
}

/** @param {unknown} error */
export const messageOf = (error) => (error instanceof Error ? error.message : String(error));
