// The map: up to two canvases that share a view and a frame, each with its own layer.

// The inverse of `_packed` in html.py.
async function unpack({ length, unit, data }) {
  const text = atob(data), deflated = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) deflated[i] = text.charCodeAt(i);
  const stream = new Blob([deflated]).stream().pipeThrough(new DecompressionStream("deflate"));
  const bytes = new Uint8Array(await new Response(stream).arrayBuffer());
  const start = Math.ceil(length / 8), count = (bytes.length - start) / 4;
  const values = new Float32Array(length), word = new DataView(new ArrayBuffer(4));
  for (let i = 0, at = start; i < length; i++) {
    if (!(bytes[i >> 3] & (128 >> (i & 7)))) continue;
    for (let rank = 0; rank < 4; rank++) word.setUint8(rank, bytes[at + rank * count]);
    values[i] = word.getFloat32(0, true) / unit;
    at++;
  }
  return values;
}

function button(text, title, onclick) {
  return Object.assign(html("button", { type: "button", title }, text), { onclick });
}

class Pane {
  constructor(map, layer) {
    Object.assign(this, { map, layer, canvas: html("canvas"), legend: html("div", { class: "legend" }) });
    this.choices = map.layers.map((each) => button(each.name, each.label, () => ((this.layer = each), this.draw())));
    const choice = html("div", { class: "choice" }, ...this.choices);
    this.node = html("div", { class: "pane" }, choice, this.canvas, this.legend);
    tooltip(this.canvas, (x, y) => this.describe(x, y));
    this.canvas.addEventListener("pointerdown", (event) => this.canvas.setPointerCapture(event.pointerId));
    this.canvas.addEventListener("pointermove", (event) => event.buttons && map.move(event.movementX, event.movementY));
    this.canvas.addEventListener("dblclick", (event) => this.zoomAt(event, 2));
    this.canvas.addEventListener("wheel", (event) => {
      if (!event.ctrlKey && !event.metaKey) return; // A plain wheel scrolls the page.
      event.preventDefault();
      this.zoomAt(event, event.deltaY < 0 ? 1.25 : 0.8);
    });
  }

  zoomAt({ offsetX, offsetY }, factor) {
    this.map.zoom(factor, offsetX - this.map.width / 2, offsetY - this.map.height / 2);
  }

  draw() {
    const { map, layer, canvas } = this, context = canvas.getContext("2d"), first = map.frame * map.count;
    [canvas.width, canvas.height] = [map.width * devicePixelRatio, map.height * devicePixelRatio];
    context.scale(devicePixelRatio, devicePixelRatio);
    context.lineCap = "round";
    // One path for each colour and width, so that a city takes a few dozen strokes.
    const paths = [], widest = map.widths[+(map.frame > 0)], pen = Math.min(9, map.pen * map.magnified ** 0.35);
    const thickness = (grade) => Math.max(0.8, (pen * grade) / 8);
    for (let link = 0; link < map.count; link++) {
      const size = layer.sizes[first + link], value = layer.values[first + link];
      const grade = size > 0 && !Number.isNaN(value) ? Math.ceil(8 * Math.sqrt(Math.min(1, size / widest))) : 0;
      const ends = map.place(link, grade ? thickness(grade) / 2 : 0);
      if (!ends) continue;
      let colour = 0;
      while (value >= layer.steps[colour]) colour++;
      const rank = layer.steps[0] < 0 ? 2 * Math.abs(colour - 3) + (colour > 3) : colour; // The mildest go below.
      const { path } = (paths[grade && 9 * rank + grade] ??= { path: new Path2D(), colour, grade });
      path.moveTo(ends[0], ends[1]);
      path.lineTo(ends[2], ends[3]);
    }
    paths.forEach(({ path, colour, grade }) => {
      context.strokeStyle = grade ? layer.colours[colour] : DATA.colours.road;
      context.lineWidth = grade ? thickness(grade) : Math.max(0.6, pen / 5);
      context.stroke(path);
    });
    Object.assign(context, { strokeStyle: DATA.colours.marked, lineWidth: 2 });
    for (const ends of map.marked.flatMap(([, links]) => links.map((link) => map.place(link, 0))).filter(Boolean)) {
      context.beginPath();
      context.arc((ends[0] + ends[2]) / 2, (ends[1] + ends[3]) / 2, 9, 0, 2 * Math.PI);
      context.stroke();
    }
    this.explain();
  }

  explain() {
    const { map, layer } = this;
    const stepAfter = (i) => (i < layer.steps.length ? number(layer.steps[i]) : "");
    this.choices.forEach((choice, i) => choice.setAttribute("aria-pressed", map.layers[i] === layer));
    this.legend.replaceChildren(
      layer.label,
      ...layer.colours.map((colour, i) => key(stepAfter(i), `background: ${colour}`, "step")),
      ...map.marked.map(([name]) => key(name, `color: ${DATA.colours.marked}`, "ring")),
    );
  }

  describe(x, y) {
    const { map } = this, first = map.frame * map.count;
    let nearest = -1, least = 12;
    for (let link = 0; link < map.count; link++) {
      const ends = map.place(link, 2);
      if (!ends) continue;
      const dx = ends[2] - ends[0], dy = ends[3] - ends[1], px = x - ends[0], py = y - ends[1];
      const along = Math.min(1, Math.max(0, (px * dx + py * dy) / (dx * dx + dy * dy) || 0));
      const distance = Math.hypot(px - along * dx, py - along * dy) + (this.layer.sizes[first + link] ? 0 : 3);
      if (distance < least) [nearest, least] = [link, distance];
    }
    if (nearest < 0) return null;
    const [metres, speed, capacity] = [0, 1, 2].map((i) => number(map.facts[i * map.count + nearest]));
    const reading = ({ name, label, size_label, values, sizes }) =>
      `${name}. ${label}: ${number(values[first + nearest])}. ${size_label}: ${number(sizes[first + nearest])}`;
    return [
      `Link ${map.ids[nearest]}, ${map.frames[map.frame]}`,
      `${metres} m, ${speed} km/h, ${capacity} cars an hour`,
      ...map.marked.filter(([, links]) => links.includes(nearest)).map(([name]) => name),
      ...map.layers.map(reading),
    ];
  }
}

class NetworkMap {
  constructor(figure, chart) {
    Object.assign(this, chart, { count: chart.ids.length });
    this.panes = [...new Set([this.layers[0], this.layers[1] ?? this.layers[0]])].map((layer) => new Pane(this, layer));
    const when = html("output", {}, this.frames[this.frame]);
    const slider = html("input", { type: "range", max: this.frames.length - 1, value: this.frame, "aria-label": "Time" });
    slider.oninput = () => {
      when.textContent = this.frames[(this.frame = slider.valueAsNumber)];
      this.redraw();
    };
    const zooms = [
      button("+", "Zoom in (or double-click, or Ctrl and the wheel)", () => this.zoom(1.6)),
      button("−", "Zoom out", () => this.zoom(1 / 1.6)),
      button("Reset", "Back to the first view", () => (this.reset(), this.redraw())),
    ];
    figure.append(
      html("div", { class: "controls" }, when, slider, ...zooms),
      html("div", { class: "panes" }, ...this.panes.map((pane) => pane.node)),
    );
    this.reset();
    responsive(figure, () => {
      const [left, bottom, right, top] = this.view;
      this.width = this.panes[0].node.clientWidth;
      this.height = Math.round(Math.min(560, Math.max(320, (this.width * (top - bottom)) / (right - left) + 40)));
      this.fit = Math.min(this.width / (right - left), this.height / (top - bottom));
      this.panes.forEach((pane) => pane.draw());
    });
  }

  reset() {
    const [left, bottom, right, top] = this.view;
    Object.assign(this, { x: (left + right) / 2, y: (bottom + top) / 2, magnified: 1 });
  }

  move(right, down) {
    this.x -= right / (this.fit * this.magnified);
    this.y += down / (this.fit * this.magnified);
    this.redraw();
  }

  // Zoom about the point that lies so many pixels from the middle.
  zoom(factor, right = 0, down = 0) {
    this.move(-right, -down);
    this.magnified *= factor;
    this.move(right, down);
  }

  redraw() {
    cancelAnimationFrame(this.pending);
    this.pending = requestAnimationFrame(() => this.panes.forEach((pane) => pane.draw()));
  }

  // A link's ends in pixels, moved `aside` to its right on a two-way road, or null if it is out of sight.
  place(link, aside) {
    const { ends, count, width, height } = this, scale = this.fit * this.magnified;
    const x0 = width / 2 + (ends[link] - this.x) * scale, y0 = height / 2 - (ends[count + link] - this.y) * scale;
    const x1 = width / 2 + (ends[2 * count + link] - this.x) * scale, y1 = height / 2 - (ends[3 * count + link] - this.y) * scale;
    if (Math.max(x0, x1) < 0 || Math.max(y0, y1) < 0 || Math.min(x0, x1) > width || Math.min(y0, y1) > height) return null;
    const share = (aside * this.facts[3 * count + link]) / (Math.hypot(x1 - x0, y1 - y0) || 1);
    const dx = (y0 - y1) * share, dy = (x1 - x0) * share;
    return [x0 + dx, y0 + dy, x1 + dx, y1 + dy];
  }
}

async function drawMap(figure, chart) {
  for (const name of ["ends", "facts"]) chart[name] = await unpack(chart[name]);
  for (const layer of chart.layers) for (const name of ["values", "sizes"]) layer[name] = await unpack(layer[name]);
  return new NetworkMap(figure, chart);
}
