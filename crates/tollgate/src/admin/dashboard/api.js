// The admin API, and the session that this tab holds with it.

/** @typedef {{token: string, role: string, name: string}} Session */
/** @typedef {Record<string, string | number | null | undefined>} Query */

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

/** @param {string} method @param {string} path @param {string} token @param {object} [body] */
async function exchange(method, path, token, body) {
  const response = await fetch(`v1/${path}`, {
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
  if (response.ok) return method === "DELETE" && path === "session" ? null : response.json();
  // A proxy in between may answer with a page of its own.
  const problem = await response.json().catch(() => ({}));
  throw new ApiError(response.status, problem.detail ?? `the answer was ${response.status}`);
}

/** @param {string} method @param {string} path @param {object} [body] */
export async function send(method, path, body) {
  const token = session()?.token;
  if (!token) throw new ApiError(401, "you are signed out");
  try {
    return await exchange(method, path, token, body);
  } catch (error) {
    if (error instanceof ApiError && error.status === 401 && session()?.token === token) {
      sessionStorage.removeItem(STORED);
      dispatchEvent(new Event("sessionended"));
    }
    throw error;
  }
}

/** @param {string} path @param {Query} [query] */
export const get = (path, query = {}) => send("GET", withQuery(path, query));

/** The id goes in the query, where no URL parser changes it. @param {string} id */
export const accountPath = (id, action = "") => withQuery(`accounts/-${action}`, { id });

/** @param {import("./types.js").Client} client @param {Query} [query] */
export const usagePath = ({ id, kind }, query) => withQuery("usage/-", { id, kind, ...query });

/** Trades a token, which is not kept, for a session. @param {string} secret @param {string} name */
export async function signIn(secret, name) {
  if (!/^[ -~]+$/.test(secret)) throw new ApiError(401, "a token has only ASCII characters");
  const { token, role } = await exchange("POST", "session", secret);
  sessionStorage.setItem(STORED, JSON.stringify({ token, role, name }));
}

export async function signOut() {
  try {
    await send("DELETE", "session");
  } finally {
    sessionStorage.removeItem(STORED);
  }
}

/** @param {unknown} error */
export const messageOf = (error) => (error instanceof Error ? error.message : String(error));
