// The map: a view and a time that up to two panes share, their controls, and the link that is chosen.

// The inverse of `_packed` in html.py.
async function unpack({ length, unit, data }) {
  const text = atob(data), deflated = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) deflated[i] = text.charCodeAt(i);
  const stream = new Blob([deflated]).stream().pipeThrough(new DecompressionStream("gzip"));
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

const MAP_KEYS = "Arrows move, + and − zoom, Home resets. Enter reads the link in the middle; N and P go to the next and the previous, by value.";
const plainText = (text) => text.normalize("NFD").replace(/\p{M}/gu, "").toLowerCase().trim().replace(/[\s_]+/g, " ");

class NetworkMap {
  // Lay the map out at its final size. It stays blank until `load` has its arrays.
  constructor(figure, chart) {
    Object.assign(this, chart, { figure, count: chart.ids.length, chosen: [], loaded: false });
    this.panes = this.layers.slice(0, 2).map((layer) => new Pane(this, layer));
    this.position = html("span");
    this.outside = html("a", { target: "_blank", rel: "noreferrer" }, "Open this place in OpenStreetMap");
    this.reading = html("p", { class: "reading", role: "status" });
    figure.append(
      html("div", { class: "controls" }, this.timeControls(), this.searchForm(), this.zoomButtons()),
      html("div", { class: "panes" }, ...this.panes.map((pane) => pane.node)),
      this.reading,
      html("div", { class: "legend" }, this.position, ...(this.degrees ? [this.outside] : [])),
      html("p", { class: "keys" }, MAP_KEYS),
    );
    figure.inert = true;
    this.reset();
    responsive(figure, () => {
      const [left, bottom, right, top] = this.view;
      this.width = this.panes[0].node.clientWidth;
      this.height = Math.round(Math.min(560, Math.max(320, (this.width * (top - bottom)) / (right - left) + 40)));
      this.fit = Math.min(this.width / (right - left), this.height / (top - bottom));
      this.draw();
    });
  }

  async load() {
    for (const name of ["ends", "facts", "street"]) this[name] = await unpack(this[name]);
    for (const layer of this.layers) for (const name of ["values", "sizes"]) layer[name] = await unpack(layer[name]);
    const { sizes } = this.layers[0];
    this.busiest = [...this.ids.keys()].sort((a, b) => sizes[b] - sizes[a]).slice(0, LOCATOR_LINKS);
    this.loaded = true;
    this.figure.inert = false;
    this.draw();
    return this;
  }

  timeControls() {
    const when = html("output", {}, this.frames[this.frame]);
    const slider = html("input", { type: "range", max: this.frames.length - 1, value: this.frame, "aria-label": "Time" });
    slider.oninput = () => {
      when.textContent = slider.ariaValueText = this.frames[(this.frame = slider.valueAsNumber)];
      this.choose(this.chosen);
    };
    const stepper = (name, steps) => button(name, `One step ${name.toLowerCase()}`, () => (slider.stepUp(steps), slider.oninput()));
    const steppers = this.frames.length > 1 ? [stepper("Earlier", -1), stepper("Later", 1), slider] : [];
    return html("div", { class: "time" }, when, ...steppers);
  }

  searchForm() {
    const name = this.streets.length > 1 ? "Street or id" : "Link id";
    const field = html("input", { type: "search", placeholder: name, "aria-label": name });
    const find = () => this.search(field.value);
    onKeys(field, { Enter: find });
    return html("div", { role: "search" }, field, button("Find", "Show it on the map", find));
  }

  zoomButtons() {
    return html(
      "div",
      {},
      button("+", "Zoom in", () => this.zoom(1.6)),
      button("−", "Zoom out", () => this.zoom(1 / 1.6)),
      button("Reset", "Back to the first view", () => this.reset()),
    );
  }

  // Show the links with this id, or else with this street's name, or else with a name that holds the text.
  search(text) {
    const wanted = plainText(text), links = [...this.ids.keys()], streets = this.streets.map(plainText);
    if (!wanted) return this.choose([]);
    const tests = [
      (link) => this.ids[link] === text,
      (link) => plainText(this.ids[link]) === wanted,
      (link) => streets[this.street[link]] === wanted,
      (link) => streets[this.street[link]].includes(wanted),
    ];
    const test = tests.find((each) => links.some(each));
    this.show(test ? links.filter(test) : []);
    if (!test) this.reading.textContent = `No link has the id or the name “${text}”.`;
  }

  // Choose links, and bring them into view with some of their surroundings.
  show(links) {
    this.choose(links);
    if (!links.length) return;
    const [[left, right], [bottom, top]] = [0, 1].map((axis) => {
      const values = links.flatMap((link) => [axis, axis + 2].map((row) => this.ends[row * this.count + link]));
      return [Math.min, Math.max].map((pick) => values.reduce((a, b) => pick(a, b)));
    });
    const span = Math.max(1.5 * (right - left), 1.5 * (top - bottom), 8 * this.usual_length);
    const closest = Math.min(this.width, this.height) / (span * this.fit);
    Object.assign(this, { x: (left + right) / 2, y: (bottom + top) / 2, magnified: span ? closest : 1 });
    if (this.magnified < 1 && this.count < 100) this.reset(); // A small network is best seen whole.
  }

  // Mark links, and give the figures of the one with the largest value.
  choose(links) {
    const size = (link) => Math.abs(this.panes[0].layer.values[this.frame * this.count + link]) || 0;
    const lines = links.length ? this.describe(links.reduce((a, b) => (size(b) > size(a) ? b : a))) : [];
    if (links.length > 1) lines[0] = `One of ${number(links.length)} links: ${lines[0]}`;
    this.chosen = links;
    this.reading.textContent = lines.join("\n");
    this.redraw();
  }

  describe(link) {
    const at = this.frame * this.count + link, street = this.streets[this.street[link]];
    const [metres, speed, capacity] = [0, 1, 2].map((row) => this.facts[row * this.count + link]);
    const whole = this.flow_factor === 1 ? "" : ` as simulated (${number(capacity)} in full)`;
    const reading = ({ name, label, size_label, values, sizes }) =>
      `${name === label ? "" : `${name}. `}${label}: ${number(values[at])}. ${size_label}: ${number(sizes[at])}`;
    return [
      `${street ? `${street}, link` : "Link"} ${this.ids[link]}, ${this.frames[this.frame]}`,
      `${number(metres)} m, ${number(speed)} km/h, room for ${number(capacity * this.flow_factor)} cars an hour${whole}`,
      ...this.marked.filter(([, links]) => links.includes(link)).map(([name]) => name),
      ...this.layers.map(reading),
    ];
  }

  get scale() {
    return this.fit * this.magnified;
  }

  reset() {
    const [left, bottom, right, top] = this.view;
    Object.assign(this, { x: (left + right) / 2, y: (bottom + top) / 2, magnified: 1 });
    this.redraw();
  }

  move(right, down) {
    this.x -= right / this.scale;
    this.y += down / this.scale;
    this.redraw();
  }

  // Zoom about a point of a pane.
  zoom(factor, x = this.width / 2, y = this.height / 2) {
    this.move(this.width / 2 - x, this.height / 2 - y);
    this.magnified = Math.min(1e5, Math.max(0.01, this.magnified * factor));
    this.move(x - this.width / 2, y - this.height / 2);
  }

  redraw() {
    cancelAnimationFrame(this.pending);
    this.pending = requestAnimationFrame(() => this.draw());
  }

  draw() {
    cancelAnimationFrame(this.pending);
    this.panes.forEach((pane) => pane.draw());
    this.locate();
  }

  // Say where the middle of the view is.
  locate() {
    const { x, y } = this, terms = [1, x, y, x * x, x * y, y * y];
    const places = this.axes ? [`x ${number(this.axes[0] + x, 6)}, y ${number(this.axes[1] + y, 6)}`] : [];
    if (this.degrees) {
      const [east, north] = this.degrees.map((factors) => factors.reduce((sum, factor, i) => sum + factor * terms[i], 0));
      const angle = (value, sides) => `${Math.abs(value).toFixed(4)}° ${sides[+(value < 0)]}`;
      // At level 0, a pixel of a web map spans 156,543 m of the equator.
      const level = Math.log2((156543 * Math.cos((north * Math.PI) / 180) * this.scale) / this.metres);
      places.unshift(`${angle(north, "NS")}, ${angle(east, "EW")}`);
      this.outside.href = `https://www.openstreetmap.org/#map=${Math.min(19, Math.round(level))}/${north.toFixed(5)}/${east.toFixed(5)}`;
    }
    this.position.textContent = places.length ? `The middle is at ${places.join("; ")}.` : "";
  }

  // A link's ends in pixels, moved `aside` to its right on a two-way road, or null if it is out of sight.
  place(link, aside) {
    const { ends, count, width, height, scale } = this;
    const x0 = width / 2 + (ends[link] - this.x) * scale, y0 = height / 2 - (ends[count + link] - this.y) * scale;
    const x1 = width / 2 + (ends[2 * count + link] - this.x) * scale, y1 = height / 2 - (ends[3 * count + link] - this.y) * scale;
    if (Math.max(x0, x1) < 0 || Math.max(y0, y1) < 0 || Math.min(x0, x1) > width || Math.min(y0, y1) > height) return null;
    const share = (aside * this.facts[3 * count + link]) / (Math.hypot(x1 - x0, y1 - y0) || 1);
    const dx = (y0 - y1) * share, dy = (x1 - x0) * share;
    return [x0 + dx, y0 + dy, x1 + dx, y1 + dy];
  }
}
