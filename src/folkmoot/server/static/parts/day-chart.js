// A bar for each day of a month. It is plain HTML, so a bar is a link like any other, and its text stays text.

import { $, element, showRows } from "../lib/dom.js";

const LABELLED_DAYS = [1, 8, 15, 22, 29];
const ROUND_STEPS = [1, 1.2, 1.6, 2, 3, 4, 6, 8, 10];

// Returns the chart, and a function that draws `days` in it: each has a `number`, and if anything was spent on it, a
// `value`, a `text` and an `href`. `format` puts a value in words.
export function dayChart() {
  const [top, middle] = [element("span"), element("span")];
  const bars = element("ol.bars", { "aria-label": "Days" });
  const readout = element("figcaption.quiet", { "aria-hidden": "true" });
  const axis = element("div.scale", { "aria-hidden": "true" }, top, middle, element("span", {}, "0"));
  const chart = element("figure.chart", {}, axis, bars, readout);

  const point = ({ target }) => {
    readout.textContent = target.closest("a")?.ariaLabel ?? "";
  };
  bars.onpointerover = point;
  bars.addEventListener("focusin", point);
  bars.onpointerleave = () => point({ target: $("a:focus", bars) ?? bars });

  function draw(days, format) {
    const most = roundedUp(Math.max(...days.map((day) => day.value ?? 0)));
    top.textContent = format(most);
    middle.textContent = format(most / 2);
    showRows(
      bars,
      days.map((day) => column(day, most)),
    );
  }

  return [chart, draw];
}

function column({ number, value, text, href }, most) {
  const tick = LABELLED_DAYS.includes(number) && element("span.tick", { "aria-hidden": "true" }, String(number));
  if (!href) return element("li", { "aria-hidden": "true" }, tick);
  const bar = element("span.fill");
  bar.style.height = `${(100 * value) / most}%`;
  return element("li", {}, element("a", { href, "aria-label": text }, bar), tick);
}

// A round figure at or above `value`, whose half is round too.
function roundedUp(value) {
  if (!value) return 2;
  const power = 10 ** Math.floor(Math.log10(value));
  return ROUND_STEPS.map((step) => Number((step * power).toPrecision(2))).find((round) => round >= value);
}
