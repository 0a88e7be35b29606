// Draws one series into an <svg>. Users' text goes in through textContent only.

const DAY = 86400;
const CLOCK_STEPS = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200];

function roundStep(least) {
  const power = 10 ** Math.floor(Math.log10(least));
  return power * [1, 2, 5, 10].find((factor) => factor * power >= least * 0.999);
}

function multiples(low, high, step) {
  const first = Math.ceil(low / step);
  return Array.from({ length: Math.floor(high / step) - first + 1 }, (_, i) => (first + i) * step);
}

function numberTicks([low, high], count) {
  const step = roundStep((high - low) / count);
  return multiples(low, high, step).map((value) => {
    const tidy = Number(value.toPrecision(14));
    const power = step < 1e4 || Math.abs(tidy) < 1e6 ? 0 : Math.floor(Math.log10(Math.max(-low, high)) / 3);
    return [value, power > 6 ? tidy.toExponential() : `${Number((tidy / 1000 ** power).toPrecision(14))}${" kMGTPE"[power].trim()}`];
  });
}

function clockTicks([low, high], count, offset) {
  const least = (high - low) / count;
  const step = least < 0.5 ? roundStep(Math.max(least, 0.001))
    : CLOCK_STEPS.find((seconds) => seconds >= least) ?? DAY * Math.ceil(roundStep(least / DAY));
  return multiples(low + offset, high + offset, step).map((local) => {
    const parts = step >= 50 * DAY ? { year: "numeric", month: "short" }
      : local % DAY === 0 && step >= 3600 ? { day: "numeric", month: "short" }
      : step >= 1 ? { timeStyle: step >= 60 ? "short" : "medium" }
      : { hour: "2-digit", minute: "2-digit", second: "2-digit", fractionalSecondDigits: step >= 0.1 ? 1 : 3 };
    return [local - offset, new Date(Math.round(local * 1000)).toLocaleString("en-GB", { timeZone: "UTC", ...parts })];
  });
}

function durationTicks([low, high], count) {
  const [length, unit] = [[DAY, "d"], [3600, "h"], [60, "min"]].find(([seconds]) => high - low >= 3 * seconds) ?? [1, "s"];
  return numberTicks([low / length, high / length], count).map(([value, text]) => [value * length, `${text} ${unit}`]);
}

function padded(values, share) {
  const low = Math.min(...values), high = Math.max(...values);
  const size = Math.max(Math.abs(low), Math.abs(high));
  const room = high - low > size * 1e-12 ? (high - low) * share : Math.min(size * 0.1, Math.max(1, size * 1e-9)) || 1;
  return [low - room, high + room];
}

function verticalRange({ points, line, spikes, limits, threshold, crossing, span }) {
  const values = [...points.map(([, y]) => y), ...line.flatMap(([, ...ys]) => ys)].filter(Number.isFinite);
  if (crossing && crossing[0] <= span[1]) values.push(threshold);
  // A wild spike or a distant limit would flatten everything else.
  const [low, high] = padded(values, 1);
  const near = [...limits, ...spikes.map(([, y]) => y)].filter((y) => y >= low && y <= high);
  return padded([...values, ...near], 0.08);
}

function drawChart(svg, chart) {
  const { width, height } = svg.getBoundingClientRect();
  const { points, line, spikes, steps, limits, threshold, crossing, now } = chart;
  svg.replaceChildren();
  const add = (tag, attributes) => {
    const element = document.createElementNS(svg.namespaceURI, tag);
    for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
    return svg.appendChild(element);
  };
  const path = (kind, d) => d && add("path", { class: kind, d });
  const label = (text, x, y, anchor, kind = "") => {
    add("text", { x, y, "text-anchor": anchor, class: kind }).textContent = text;
  };
  if (!points.length && !line.length) return label("No readings to draw yet", width / 2, height / 2, "middle");

  const xRange = padded(chart.span, 0.02), yRange = verticalRange(chart);
  const yTicks = numberTicks(yRange, height / 45);
  const left = 10 + 7 * Math.max(2, ...yTicks.map(([, text]) => text.length));
  const right = width - 2, top = 24, bottom = height - 40;
  const scale = ([low, high], from, to) => (value) =>
    from + (to - from) * Math.min(1, Math.max(0, (value - low) / (high - low)));
  const X = scale(xRange, left, right), Y = scale(yRange, bottom, top);
  const at = (x, y) => `${X(x).toFixed(1)},${Y(y).toFixed(1)}`;
  const through = (pairs) => pairs.length > 1 && `M${pairs.map(([x, y]) => at(x, y)).join("L")}`;

  for (const [y, text] of yTicks) {
    path("grid", `M${left},${Y(y)}H${right}`);
    label(text, left - 8, Y(y) + 4, "end");
  }
  const count = (right - left) / 80;
  const xTicks = chart.utc_offset !== null ? clockTicks(xRange, count, chart.utc_offset)
    : (chart.is_clock ? durationTicks : numberTicks)(xRange, count);
  path("grid", `M${left},${bottom}H${right}`);
  for (const [x, text] of xTicks) {
    path("grid", `M${X(x)},${bottom}v5`);
    if (X(x) + 3.5 * text.length <= width) label(text, X(x), bottom + 18, "middle");
  }
  label(chart.y_name, 0, 12, "start");
  label(chart.x_name, right, height - 6, "end");

  const edge = (column) => line.filter((row) => row[column] !== null).map((row) => [row[0], row[column]]);
  path("band", through([...edge(2), ...edge(3).reverse()]));
  path("point", points.map(([x, y]) => `M${at(x, y)}h0`).join(""));
  if (line.length) {
    const [first, last] = [line[0], line.at(-1)];
    const share = Math.min(1, Math.max(0, (now - first[0]) / (last[0] - first[0]) || 0));
    const present = [0, 1].map((i) => first[i] + share * (last[i] - first[i]));
    path("line", through([first, present]));
    if (crossing && share < 1) {
      path("forecast", through([present, last]));
    }
    if (crossing && share < 1 && chart.is_time) {
      path("now", `M${X(now)},${top}V${bottom}`);
      label("now", Math.max(X(now), 7 * chart.y_name.length + 20), top - 6, "middle");
    }
  }
  path("step", steps.map((x) => `M${X(x)},${top}V${bottom}`).join(""));
  if (steps.length) label("step", Math.min(X(steps.at(-1)) + 4, right - 28), bottom - 6, "start", "step");
  for (const limit of limits.filter((y) => y >= yRange[0] && y <= yRange[1])) {
    path("threshold", `M${left},${Y(limit)}H${right}`);
    label(`limit ${limit.toLocaleString("en", { maximumSignificantDigits: 15 })}`, left + 4, Y(limit) - 6, "start", "threshold");
  }
  if (crossing && crossing[0] <= xRange[1]) {
    path("doubt", through([[crossing[1] ?? -Infinity, threshold], [crossing[2] ?? Infinity, threshold]]));
    path("crossing", `M${at(crossing[0], threshold)}h0`);
  }
  // One that is off the scale becomes an arrowhead at the edge.
  const mark = (y) => y > yRange[1] ? "m-4,5l4,-5l4,5" : y < yRange[0] ? "m-4,-5l4,5l4,-5" : "m-4,-4l8,8m0,-8l-8,8";
  path("spike", spikes.map(([x, y]) => `M${at(x, y)}${mark(y)}`).join(""));
}
