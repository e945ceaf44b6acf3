// Requests over time, and how full a limit is.

/** @import { TotalTraffic } from "#api" */
import { h, svg } from "./dom.js";
import { clock, compact, count, sum } from "./format.js";

/** @typedef {keyof TotalTraffic} SeriesName */
/** @typedef {Partial<TotalTraffic>} Series */

/** From the bottom of a bar, where small counts are easiest to compare. @type {[SeriesName, string][]} */
const SERIES = [
  ["refused", "Refused"],
  ["blocked", "Banned or suspended"],
  ["shadow_refused", "Would be refused"],
  ["allowed", "Allowed"],
];

/** @param {Series} series */
const totals = (series) =>
  (series.allowed ?? []).map((_, step) => sum(SERIES.map(([name]) => series[name]?.[step] ?? 0)));

/** @param {Series} series @param {number} top @param {string} label */
function bars(series, top, label, width = 0.76) {
  const floors = totals(series).fill(0);
  const paths = SERIES.map(([name]) => {
    const shapes = (series[name] ?? []).map((value, step) => {
      const floor = floors[step] ?? 0;
      // One refusal among thousands of requests must still show.
      const height = value && Math.max((value / top) * 100, 0.8);
      floors[step] = floor + height;
      return value ? `M${step} ${100 - floor}v${-height}h${width}v${height}z` : "";
    });
    return svg("path", { class: name, d: shapes.join("") });
  });
  const box = { viewBox: `0 0 ${floors.length} 100`, preserveAspectRatio: "none" };
  return svg("svg", { ...box, class: "bars", role: "img", "aria-label": label }, paths);
}

/** @param {Series} series @param {string} label */
export const sparkline = (series, label) =>
  h("div", "sparkline", bars(series, Math.max(1, ...totals(series)), label, 1));

/** @param {SeriesName} name @param {string} text */
export const swatch = (name, text) => h("span", `swatch ${name}`, text);

export const legend = () => SERIES.toReversed().map(([name, text]) => swatch(name, text));

/** A round number that halves into whole ones. @param {number} most */
function ceiling(most) {
  const unit = 10 ** Math.floor(Math.log10(Math.max(most, 10)));
  return unit * ([1, 1.2, 1.6, 2, 3, 4, 6, 8].find((factor) => factor * unit >= most) ?? 10);
}

/** @param {Series} series @param {string} start @param {number} stepSeconds */
export function chart(series, start, stepSeconds) {
  const steps = totals(series);
  const top = ceiling(Math.max(...steps));
  const timeAt = (/** @type {number} */ step) =>
    clock(Date.parse(start) + step * stepSeconds * 1000);

  /** @param {PointerEvent & {currentTarget: HTMLElement}} event */
  function onpointermove({ currentTarget: plot, clientX }) {
    const { left, width } = plot.getBoundingClientRect();
    const share = Math.min(Math.max((clientX - left) / width, 0), 0.9999);
    const step = Math.floor(share * steps.length);
    const lines = SERIES.toReversed().map(([name, text]) =>
      h("div", "", swatch(name, text), count(series[name]?.[step] ?? 0)),
    );
    const cursor = /** @type {HTMLElement} */ (plot.lastElementChild);
    cursor.style.left = `${share * 100}%`;
    cursor.replaceChildren(h("div", share > 0.5 ? "before" : "", h("b", "", timeAt(step)), lines));
  }

  const amounts = [top, top / 2, 0].map((value) => h("span", "", compact(value)));
  const times = [0, 1, 2, 3, 4].map((quarter) =>
    h("span", "", timeAt((steps.length * quarter) / 4)),
  );
  return h(
    "div",
    "chart",
    h("div", "amounts", amounts),
    h(
      "div",
      { class: "plot", onpointermove },
      bars(series, top, `Requests by outcome, in steps of ${stepSeconds} seconds`),
      !sum(steps) && h("p", "", "No requests in this period"),
      h("div", { class: "cursor", "data-key": "cursor", "data-keep": true }),
    ),
    h("div", "times", times),
  );
}

/** @param {number} used @param {number} limit */
export function gauge(used, limit) {
  const tone = used >= limit ? "bad" : used >= limit * 0.8 ? "warn" : "info";
  const text = `${count(used)} of ${count(limit)}`;
  const bar = h("progress", { class: tone, value: used, max: limit, "aria-label": "Used" });
  return h("div", "gauge", bar, h("span", "", text));
}
