// Numbers, times and links, as people read them.

/** @import { Client } from "./api.js" */
import { withQuery } from "./api.js";
import { h } from "./dom.js";

const COMPACT = new Intl.NumberFormat("en", { notation: "compact", maximumFractionDigits: 1 });
const CLOCK = new Intl.DateTimeFormat("en-GB", { timeStyle: "medium" });
const DATE = new Intl.DateTimeFormat("en-GB", { dateStyle: "medium", timeStyle: "long" });

/** @param {number} value */
export const count = (value) => value.toLocaleString("en");

/** @param {number} value */
export const compact = (value) => (value < 10_000 ? count(value) : COMPACT.format(value));

/** @param {number} value @param {string} noun */
export const plural = (value, noun) => `${count(value)} ${noun}${value === 1 ? "" : "s"}`;

/** @param {number[]} [values] */
export const sum = (values = []) => values.reduce((total, value) => total + value, 0);

/** @param {string} name such as `open_case` */
export const words = (name) => name.charAt(0).toUpperCase() + name.slice(1).replaceAll("_", " ");

/** @param {number} seconds */
export function duration(seconds) {
  if (seconds < 90) return `${Math.round(seconds)} s`;
  if (seconds < 90 * 60) return `${Math.round(seconds / 60)} min`;
  if (seconds < 48 * 3600) return `${Math.round(seconds / 3600)} h`;
  return `${count(Math.round(seconds / 86_400))} days`;
}

/** @param {number} milliseconds */
export const clock = (milliseconds) => CLOCK.format(milliseconds);

/** @param {string} time */
export const date = (time) => DATE.format(new Date(time));

/** "5 min ago" or "in 2 h", with the date as its tooltip. @param {string} time */
export function when(time) {
  const ahead = (Date.parse(time) - Date.now()) / 1000;
  const distance = duration(Math.abs(ahead));
  const text = Math.abs(ahead) < 2 ? "just now" : ahead > 0 ? `in ${distance}` : `${distance} ago`;
  return h("time", { datetime: time, title: date(time) }, text);
}

/** A sentence from the API, whose names are between backquotes. @param {string} text */
export const prose = (text) =>
  text.split("`").map((part, index) => (index % 2 ? h("code", "", part) : part));

/** @param {string} page @param {import("./api.js").Query} [query] */
export const route = (page, query = {}) => withQuery(`#/${page}`, query);

/** What reads as an address or a range is one. @param {string} id @returns {Client} */
export function guessClient(id) {
  const [address = "", length = "0", ...rest] = id.split("/");
  const isAddress =
    /^\d{1,3}(\.\d{1,3}){3}$/.test(address) ||
    (/^[\da-f:.]+$/i.test(address) && URL.canParse(`http://[${address}]`));
  return { id, kind: isAddress && /^\d+$/.test(length) && !rest.length ? "address" : "user" };
}

/** @param {Client} client */
export const clientLink = (client) =>
  h("a", { href: route("client", client), class: `client ${client.kind}` }, client.id);
