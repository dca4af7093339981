// Line charts, bar charts, scatter plots and heat maps, as SVG.

const HEIGHT = 240, TOP = 8, RIGHT = 18, LETTER = 7, INK = "currentColor", RULE = "var(--rule)", AXIS = "var(--edge)";
const CLOCK_STEPS = [1, 5, 10, 15, 30, 60, 120, 180, 240, 360, 720, 1440].map((minutes) => 60 * minutes);

const line = (x1, y1, x2, y2, stroke, more = {}) => svg("line", { x1, y1, x2, y2, stroke, ...more });
const label = (x, y, text, anchor = "middle") => svg("text", { x, y, "text-anchor": anchor }, text);
const scale = (low, high, from, to) => (value) => from + ((value - low) / (high - low || 1)) * (to - from);
const known = (values) => values.flat(3).filter((value) => value !== null);
const seriesKeys = (chart) =>
  chart.series.length > 1 ? chart.series.map(([name], i) => key(name, `background: ${chart.palette[i]}`)) : [];
const readings = (chart, i, more = () => "") =>
  chart.series.map(([name, values]) => `${name}: ${number(values[i])}${more(name)}`);

function multiples(step, low, high) {
  const first = Math.ceil(low / step - 1e-9), count = Math.floor(high / step + 1e-9) - first + 1;
  return Array.from({ length: count }, (_, i) => (first + i) * step);
}

function xAxis(x, low, high, y, isClock, least = 0) {
  const rough = Math.max(least, (high - low || 1) / Math.max(1, (x(high) - x(low)) / 55));
  const step = isClock ? (CLOCK_STEPS.find((each) => each >= rough) ?? 86400 * roundStep(rough / 86400)) : roundStep(rough);
  return multiples(step, low, high).flatMap((at) => [
    line(x(at), y, x(at), y + 4, AXIS),
    label(x(at), y + 17, isClock ? clock(at) : number(at)),
  ]);
}

// A y axis that spans `values`, with its grid, and the title of the x axis. `slant` is room for slanted names.
function frame(chart, values, width, slant = 0) {
  let low = Math.min(...values), high = Math.max(...values);
  if (!(low < high)) [low, high] = values.length ? [low, low + 1] : [0, 1];
  const step = roundStep((high - low) / 6);
  [low, high] = [Math.floor(low / step) * step, Math.ceil(high / step) * step];
  const ticks = multiples(step, low, high), bottom = HEIGHT - 40, y = scale(low, high, bottom, TOP);
  const left = Math.max(1.2 * slant, 12 + LETTER * Math.max(...ticks.map((at) => number(at, 6).length))), right = width - RIGHT;
  const parts = ticks.flatMap((at) => [
    line(left, y(at), right, y(at), at ? RULE : AXIS),
    label(left - 6, y(at) + 4, number(at, 6), "end"),
  ]);
  return { y, left, right, bottom, parts: [...parts, label((left + right) / 2, HEIGHT + slant - 4, chart.x_label)] };
}

// Fill `figure` with a caption, a legend, and what `draw(width)` makes: its `parts` and `height`, what to
// `describe` at a point, and the `stops` of the arrow keys, as a row of points for each step up or down.
function mount(figure, chart, keys, draw) {
  const name = `${chart.title}. The arrow keys read its values.`;
  const picture = svg("svg", { role: "application", "aria-roledescription": "chart", "aria-label": name, tabindex: 0 });
  const cursor = svg("circle", { class: "cursor", r: 5 });
  figure.append(html("figcaption", {}, chart.title), html("div", { class: "legend" }, ...keys), picture);
  let drawn, row = 0, column = 0;
  responsive(figure, (width) => {
    drawn = draw(Math.max(width, 200));
    picture.setAttribute("viewBox", `0 0 ${Math.max(width, 200)} ${drawn.height ?? HEIGHT}`);
    picture.replaceChildren(...drawn.parts, cursor);
  });

  const read = (x, y, ...stop) => showTip(picture, x, y, drawn.describe(x, y, ...stop));
  for (const name of ["pointerdown", "pointermove"]) picture.addEventListener(name, (event) => read(...pointerAt(picture, event)));
  picture.addEventListener("pointerleave", (event) => event.pointerType === "mouse" && hideTip());

  function step(across, down = 0) {
    const within = (at, list) => Math.max(0, Math.min(at, list.length - 1));
    const stops = drawn.stops[(row = within(row + down, drawn.stops))];
    if (!stops?.length) return;
    const [cx, cy] = stops[(column = within(column + across, stops))];
    fill(cursor, { cx, cy }, []);
    read(cx, cy, column);
  }
  picture.addEventListener("focus", () => picture.matches(":focus-visible") && step(0));
  onKeys(picture, {
    ArrowLeft: () => step(-1),
    ArrowRight: () => step(1),
    ArrowUp: () => step(0, -1),
    ArrowDown: () => step(0, 1),
    PageUp: () => step(-10),
    PageDown: () => step(10),
    Home: () => step(-Infinity),
    End: () => step(Infinity),
  });
}

function drawLines(figure, chart) {
  const levels = chart.levels.filter(([, at]) => at !== null), marks = chart.marks.filter(([, at]) => at !== null);
  const keys = [...seriesKeys(chart), ...levels.map(([name]) => key(name, "border-top-style: dashed", "line"))];
  mount(figure, chart, keys, (width) => {
    const values = known([...chart.series, ...chart.bands, ...levels].map(([, each]) => each));
    const { y, left, right, bottom, parts } = frame(chart, chart.from_zero ? [0, ...values] : values, width);
    const low = chart.x[0], high = chart.x.at(-1), x = scale(low, high, left, right), bands = new Map(chart.bands);
    const points = (ys) => ys.map((value, i) => (value === null ? null : `${x(chart.x[i])},${y(value)}`));
    parts.push(...xAxis(x, low, high, bottom, chart.clock, +chart.x.every(Number.isInteger)));
    chart.series.forEach(([name, ys], i) => {
      const colour = chart.palette[i], [under, over] = (bands.get(name) ?? [[], []]).map(points);
      const d = points(ys).map((at, j) => (!at ? "" : j && ys[j - 1] !== null ? `L${at}` : `M${at}h0`)).join("");
      parts.push(
        svg("polygon", { points: known([under, over.reverse()]).join(" "), fill: colour, opacity: 0.18 }),
        svg("path", { d, fill: "none", stroke: colour, "stroke-width": 2, "stroke-linejoin": "round", "stroke-linecap": "round" }),
      );
    });
    for (const [, at] of levels) parts.push(line(left, y(at), right, y(at), INK, { "stroke-dasharray": "5 4" }));
    marks.forEach(([name, at], i) => {
      const [aside, anchor] = x(at) + LETTER * name.length < width ? [4, "start"] : [-4, "end"];
      parts.push(line(x(at), TOP, x(at), bottom, INK), label(x(at) + aside, TOP + 12 + 13 * i, name, anchor));
    });
    const describe = (at, _, stop) => {
      const i = stop ?? chart.x.reduce((best, v, j) => (Math.abs(x(v) - at) < Math.abs(x(chart.x[best]) - at) ? j : best), 0);
      const interval = (name) => (bands.has(name) ? ` (${bands.get(name).map((edge) => number(edge[i])).join(" to ")})` : "");
      return [chart.clock ? clock(chart.x[i]) : `${chart.x_label} ${number(chart.x[i])}`, ...readings(chart, i, interval)];
    };
    const stops = chart.series.map(([, ys]) => ys.map((value, i) => [x(chart.x[i]), value === null ? bottom : y(value)]));
    return { parts, describe, stops };
  });
}

function drawBars(figure, chart) {
  const errors = new Map(chart.errors), count = chart.categories.length;
  mount(figure, chart, seriesKeys(chart), (width) => {
    const error = (name, i) => errors.get(name)?.[i] ?? 0;
    const values = chart.series.flatMap(([name, ys]) => ys.flatMap((v, i) => [v - error(name, i), v + error(name, i)]));
    const names = chart.categories.map((name) => shorten(name, 20));
    const longest = LETTER * Math.max(0, ...names.map((name) => name.length)), slanted = longest > (width - 70) / count;
    const slant = slanted ? 0.65 * longest : 0, { y, left, right, bottom, parts } = frame(chart, [0, ...values], width, slant);
    const slot = (right - left) / count, bar = Math.min(56, (0.8 * slot) / chart.series.length);
    names.forEach((text, i) => {
      const middle = left + (i + 0.5) * slot, name = label(middle, bottom + 15, text, slanted ? "end" : "middle");
      if (slanted) name.setAttribute("transform", `rotate(-40 ${middle} ${bottom + 8})`);
      if (i % Math.ceil(15 / slot) === 0) parts.push(name);
      chart.series.forEach(([series, ys], j) => {
        const x = middle + (j - chart.series.length / 2) * bar, value = ys[i] ?? 0, half = error(series, i);
        const box = { x, y: Math.min(y(0), y(value)), width: 0.94 * bar, height: Math.abs(y(value) - y(0)) };
        parts.push(svg("rect", { ...box, fill: chart.colours[i] ?? chart.palette[j] }));
        if (half) parts.push(line(x + 0.47 * bar, y(value - half), x + 0.47 * bar, y(value + half), INK));
      });
    });
    const describe = (at) => {
      const i = Math.floor((at - left) / slot), spread = (name) => (error(name, i) ? ` ± ${number(error(name, i), 2)}` : "");
      return i >= 0 && i < count && [chart.categories[i], ...readings(chart, i, spread)];
    };
    const stops = [names.map((_, i) => [left + (i + 0.5) * slot, y(0)])];
    return { parts, describe, stops, height: HEIGHT + slant };
  });
}

function drawScatter(figure, chart) {
  mount(figure, chart, seriesKeys(chart), (width) => {
    const high = known([chart.x, ...chart.series.map(([, ys]) => ys)]).reduce((most, v) => Math.max(most, v), 1);
    const { y, left, right, bottom, parts } = frame(chart, [0, high], width), x = scale(0, high, left, right);
    const r = chart.x.length > 300 ? 1.8 : 3;
    parts.push(...xAxis(x, 0, high, bottom, false));
    chart.series.forEach(([, ys], j) =>
      ys.forEach((v, i) => parts.push(svg("circle", { cx: x(chart.x[i]), cy: y(v), r, fill: chart.palette[j], opacity: 0.5 }))),
    );
    parts.push(line(x(0), y(0), x(high), y(high), INK, { "stroke-dasharray": "5 4" }));
    const order = [...chart.x.keys()].sort((a, b) => chart.x[a] - chart.x[b]);
    const describe = (across, down, stop) => {
      const away = chart.x.map((v, i) => Math.min(...chart.series.map(([, ys]) => Math.hypot(x(v) - across, y(ys[i]) - down))));
      const i = order[stop] ?? away.reduce((best, each, j) => (each < away[best] ? j : best), 0);
      return away[i] < 20 && [chart.names[i], `${chart.x_label}: ${number(chart.x[i])}`, ...readings(chart, i)];
    };
    return { parts, describe, stops: chart.series.map(([, ys]) => order.map((i) => [x(chart.x[i]), y(ys[i])])) };
  });
}

function heat(stops, share) {
  const at = Math.sqrt(Math.min(Math.max(share, 0), 1)) * (stops.length - 1);
  const i = Math.min(Math.floor(at), stops.length - 2);
  return `color-mix(in srgb, ${stops[i]}, ${stops[i + 1]} ${Math.round(100 * (at - i))}%)`;
}

function drawHeatMap(figure, chart) {
  const { edges, rows } = chart, low = edges[0], high = edges.at(-1);
  const marks = chart.marks.map(([name, at], i) => ({ name, at, dashed: !i })).filter(({ at }) => at !== null);
  const ramp = html("i", { class: "key ramp" });
  const keys = marks.map(({ name, at, dashed }) => key(`${name} ${clock(at)}`, dashed ? "border-top-style: dashed" : "", "line"));
  mount(figure, chart, keys, (width) => {
    const colours = DATA.colours.heat.map(theme().tone);
    ramp.style.background = `linear-gradient(90deg, ${colours})`;
    const names = rows.map((name) => shorten(name, 20)), tall = Math.max(15, Math.min(26, 240 / rows.length));
    const left = 24 + LETTER * Math.max(...names.map((name) => name.length)), bottom = TOP + tall * rows.length;
    const x = scale(low, high, left, width - RIGHT), parts = xAxis(x, low, high, bottom, true);
    chart.values.forEach((values, row) => {
      const y = TOP + row * tall;
      parts.push(label(left - 6, y + tall / 2 + 4, names[row], "end"));
      values.forEach((value, i) => {
        const cell = { x: x(edges[i]), y, width: x(edges[i + 1]) - x(edges[i]), height: tall - 1 };
        parts.push(svg("rect", { ...cell, style: `fill: ${heat(colours, value / chart.top)}`, "shape-rendering": "crispEdges" }));
      });
    });
    for (const { at, dashed } of marks.filter(({ at }) => low <= at && at <= high))
      parts.push(line(x(at), TOP - 5, x(at), bottom, INK, { "stroke-width": 1.5, "stroke-dasharray": dashed ? "4 3" : "none" }));
    const describe = (across, down) => {
      const row = Math.floor((down - TOP) / tall), i = edges.findIndex((edge) => x(edge) > across) - 1;
      const when = `${clock(edges[i])}–${clock(edges[i + 1])}`;
      return i >= 0 && row in rows && [`${rows[row]}, ${when}`, `${chart.label}: ${number(chart.values[row][i], 3)}`];
    };
    const stops = chart.values.map((values, row) => values.map((_, i) => [x((edges[i] + edges[i + 1]) / 2), TOP + (row + 0.5) * tall]));
    return { parts, describe, stops, height: bottom + 24 };
  });
  figure.append(html("div", { class: "legend" }, html("span", {}, `${chart.label}: 0`, ramp, number(chart.top, 3))));
}
