// One canvas of the map: it draws a layer, and takes the mouse, the fingers and the keys.

const RING_DASHES = [[], [4, 3], [1, 4]], RING_STYLES = ["solid", "dashed", "dotted"], MOST_NAMES = 25, LOCATOR_LINKS = 5000;

// What each colour of a layer stands for.
function classNames(steps) {
  const bounds = steps.map((step) => number(step, 6));
  return [`under ${bounds[0]}`, ...bounds.map((low, i) => (bounds[i + 1] ? `${low} to ${bounds[i + 1]}` : `${low} or more`))];
}

class Pane {
  constructor(map, layer) {
    const canvas = html("canvas", { tabindex: 0, role: "application", "aria-roledescription": "map" });
    Object.assign(this, { map, layer, canvas, context: canvas.getContext("2d"), legend: html("div", { class: "legend" }) });
    this.choices = map.layers.map((each) => button(each.name, each.label, () => ((this.layer = each), this.draw())));
    this.node = html("div", { class: "pane" }, html("div", { class: "choice" }, ...this.choices), canvas, this.legend);
    this.followPointers();
    this.followKeys();
  }

  // One pointer drags and two pinch. One that has hardly moved chooses a link.
  followPointers() {
    const { map, canvas } = this, held = new Map();
    let travelled = 0;
    canvas.addEventListener("pointerdown", (event) => {
      if (event.button) return;
      canvas.setPointerCapture(event.pointerId);
      held.set(event.pointerId, pointerAt(canvas, event));
      travelled = held.size > 1 ? Infinity : 0;
    });
    canvas.addEventListener("pointermove", (event) => {
      const [x, y] = pointerAt(canvas, event), last = held.get(event.pointerId);
      if (!last) return showTip(canvas, x, y, this.linksAt(x, y, 12).map((link) => map.describe(link))[0]);
      const other = [...held.values()].find((point) => point !== last);
      const gap = (point) => Math.hypot(point[0] - other[0], point[1] - other[1]) || 1;
      held.set(event.pointerId, [x, y]);
      travelled += Math.hypot(x - last[0], y - last[1]);
      map.move((x - last[0]) / held.size, (y - last[1]) / held.size);
      if (other) map.zoom(gap([x, y]) / gap(last), (x + other[0]) / 2, (y + other[1]) / 2);
    });
    canvas.addEventListener("pointerup", (event) => {
      if (!held.delete(event.pointerId) || travelled > 8) return;
      map.choose(this.linksAt(...pointerAt(canvas, event), event.pointerType === "mouse" ? 12 : 24));
      if (event.pointerType !== "mouse" && map.chosen.length) map.reading.scrollIntoView({ block: "nearest" });
    });
    canvas.addEventListener("pointercancel", (event) => held.delete(event.pointerId));
    canvas.addEventListener("pointerleave", hideTip);
    canvas.addEventListener("dblclick", (event) => map.zoom(2, ...pointerAt(canvas, event)));
    canvas.addEventListener("wheel", (event) => {
      if (!event.ctrlKey && !event.metaKey) return; // A plain wheel scrolls the page.
      event.preventDefault();
      map.zoom(event.deltaY < 0 ? 1.25 : 0.8, ...pointerAt(canvas, event));
    });
  }

  followKeys() {
    const { map } = this;
    const actions = {
      ArrowLeft: () => map.move(40, 0),
      ArrowRight: () => map.move(-40, 0),
      ArrowUp: () => map.move(0, 40),
      ArrowDown: () => map.move(0, -40),
      Home: () => map.reset(),
      Enter: () => map.choose(this.linksAt(map.width / 2, map.height / 2, Infinity)),
      Escape: () => map.choose([]),
    };
    for (const each of "+=") actions[each] = () => map.zoom(1.6);
    for (const each of "-_") actions[each] = () => map.zoom(1 / 1.6);
    for (const each of "nN") actions[each] = () => this.stepByValue(1);
    for (const each of "pP") actions[each] = () => this.stepByValue(-1);
    onKeys(this.canvas, actions);
  }

  // Go through the links with traffic, from the largest value down.
  stepByValue(step) {
    const { map, layer } = this, first = map.frame * map.count, value = (link) => Math.abs(layer.values[first + link]) || 0;
    const ranked = [...map.ids.keys()].filter((link) => layer.sizes[first + link] > 0).sort((a, b) => value(b) - value(a));
    const at = Math.max(0, Math.min(ranked.indexOf(map.chosen[0]) + step, ranked.length - 1));
    map.show(ranked.slice(at, at + 1));
  }

  // The nearest link within so many pixels, as a list of one or none. One with traffic is preferred.
  linksAt(x, y, reach) {
    const { map } = this, first = map.frame * map.count;
    let nearest = [];
    for (let link = 0; link < map.count; link++) {
      const ends = map.place(link, 2);
      if (!ends) continue;
      const dx = ends[2] - ends[0], dy = ends[3] - ends[1], px = x - ends[0], py = y - ends[1];
      const along = Math.min(1, Math.max(0, (px * dx + py * dy) / (dx * dx + dy * dy) || 0));
      const distance = Math.hypot(px - along * dx, py - along * dy) + (this.layer.sizes[first + link] ? 0 : 3);
      if (distance < reach) [nearest, reach] = [[link], distance];
    }
    return nearest;
  }

  draw() {
    const { map, canvas, context } = this, colours = theme(), density = Math.max(devicePixelRatio, printing() ? 3 : 1);
    [canvas.width, canvas.height] = [map.width * density, map.height * density];
    context.scale(density, density);
    Object.assign(context, { lineCap: "round", lineJoin: "round", font: "11.5px system-ui, sans-serif", textAlign: "center" });
    this.explain(colours);
    if (!map.loaded) return this.write("Drawing the map…", map.width / 2, map.height / 2, colours);
    this.drawLinks(colours);
    this.drawMarks(colours);
    this.drawNames(colours);
    this.drawScale(colours);
    if (map.count > 100 && map.magnified > 2) this.drawLocator(colours);
  }

  drawLinks({ ink, paper, tone }) {
    const { map, layer, context } = this, first = map.frame * map.count, signed = layer.steps[0] < 0;
    // One path for each colour and width, so that a city takes a few dozen strokes.
    const paths = [], widest = map.widths[+(map.frame > 0)], pen = Math.min(9, map.pen * map.magnified ** 0.35);
    for (let link = 0; link < map.count; link++) {
      const size = layer.sizes[first + link], value = layer.values[first + link];
      const grade = size > 0 && !Number.isNaN(value) ? Math.ceil(8 * Math.sqrt(Math.min(1, size / widest))) : 0;
      let colour = 0;
      while (value >= layer.steps[colour]) colour++;
      const rank = signed ? 2 * Math.abs(colour - 3) + (colour > 3) : colour; // The mildest go below.
      // However short and little used, a link of the worst classes stays visible.
      const width = grade ? Math.max(rank > 3 ? 3 : 0.8, (pen * grade) / 8) : Math.max(0.6, pen / 5);
      const ends = map.place(link, grade ? width / 2 : 0);
      if (!ends) continue;
      const { path } = (paths[grade && 9 * rank + grade] ??= {
        path: new Path2D(),
        colour: grade ? layer.colours[colour] : DATA.colours.road,
        width,
      });
      path.moveTo(ends[0], ends[1]);
      path.lineTo(ends[2], ends[3]);
    }
    const outline = new Path2D();
    for (const ends of map.chosen.map((link) => map.place(link, 2)).filter(Boolean)) {
      outline.moveTo(ends[0], ends[1]);
      outline.lineTo(ends[2], ends[3]);
    }
    this.stroke(outline, ink, pen + 11);
    this.stroke(outline, paper, pen + 7);
    paths.forEach(({ path, colour, width }) => this.stroke(path, tone(colour), width));
  }

  drawMarks({ ink }) {
    const { map, context } = this;
    map.marked.forEach(([, links], kind) => {
      context.setLineDash(RING_DASHES[kind % 3]);
      for (const ends of links.map((link) => map.place(link, 0)).filter(Boolean)) {
        const ring = new Path2D();
        ring.arc((ends[0] + ends[2]) / 2, (ends[1] + ends[3]) / 2, 9, 0, 2 * Math.PI);
        this.stroke(ring, ink, 1.6);
      }
    });
    context.setLineDash([]);
    this.stroke(new Path2D(`M${map.width / 2 - 4},${map.height / 2}h8m-4,-4v8`), ink, 0.7);
  }

  // Name the streets that carry the most traffic in view, each once, where no other name stands.
  drawNames(colours) {
    const { map, layer, context } = this, places = [], taken = [], named = new Set();
    for (let link = 0; link < map.count; link++) {
      const ends = map.street[link] && map.place(link, 0);
      if (!ends) continue;
      const [x0, y0, x1, y1] = ends, length = Math.hypot(x1 - x0, y1 - y0), at = map.frame * map.count + link;
      const stress = Math.abs(layer.values[at]) >= Math.abs(layer.steps[layer.steps[0] < 0 ? 3 : 0]) ? 20 : 1;
      const weight = length * stress * Math.sqrt(1 + (layer.sizes[at] || 0));
      if (length > 6) places.push({ link, weight, x: (x0 + x1) / 2, y: (y0 + y1) / 2, angle: Math.atan((y1 - y0) / (x1 - x0)) });
    }
    for (const { link, x, y, angle } of places.sort((a, b) => b.weight - a.weight)) {
      if (taken.length === MOST_NAMES) break;
      if (named.has(map.street[link])) continue;
      const name = shorten(map.streets[map.street[link]], 28), half = context.measureText(name).width / 2;
      const wide = half * Math.cos(angle) + 16, tall = half * Math.abs(Math.sin(angle)) + 16;
      if (x < wide || x > map.width - wide || y < tall || y > map.height - tall - 16) continue;
      if (taken.some((box) => Math.abs(box.x - x) < box.wide + wide && Math.abs(box.y - y) < box.tall + tall)) continue;
      taken.push({ x, y, wide, tall });
      named.add(map.street[link]);
      context.save();
      context.translate(x, y);
      context.rotate(angle);
      this.write(name, 0, -7, colours);
      context.restore();
    }
  }

  drawScale(colours) {
    const { map } = this;
    if (!map.metres) return;
    const metres = roundStep((50 * map.metres) / map.scale), pixels = (metres * map.scale) / map.metres;
    const bar = new Path2D(`M12,${map.height - 16}v5h${pixels}v-5`);
    this.stroke(bar, colours.paper, 5);
    this.stroke(bar, colours.ink, 1.5);
    this.write(metres < 1000 ? `${number(metres)} m` : `${number(metres / 1000)} km`, 12 + pixels / 2, map.height - 17, colours);
  }

  // In a corner, the busiest roads of the first view, and where in or beside it the present view lies.
  drawLocator({ ink, paper }) {
    const { map, context } = this, [left, bottom, right, top] = map.view, side = Math.min(120, map.width / 4);
    const x = (left + right) / 2, y = (bottom + top) / 2;
    const scale = side / Math.max(right - left, top - bottom, 2.2 * Math.abs(map.x - x), 2.2 * Math.abs(map.y - y));
    const across = (east) => map.width - 8 - side / 2 + (east - x) * scale, down = (north) => 8 + side / 2 - (north - y) * scale;
    const box = new Path2D(), roads = new Path2D(), seen = new Path2D();
    box.rect(map.width - 8 - side, 8, side, side);
    for (const link of map.busiest) {
      const [x0, y0, x1, y1] = [0, 1, 2, 3].map((row) => map.ends[row * map.count + link]);
      roads.moveTo(across(x0), down(y0));
      roads.lineTo(across(x1), down(y1));
    }
    const [wide, tall] = [map.width, map.height].map((pixels) => Math.max(7, (pixels * scale) / map.scale));
    seen.rect(across(map.x) - wide / 2, down(map.y) - tall / 2, wide, tall);
    context.save();
    context.clip(box);
    Object.assign(context, { fillStyle: paper }).fill(box);
    this.stroke(roads, "#8b94a0", 0.6);
    this.stroke(seen, ink, 2);
    context.restore();
    this.stroke(box, ink, 1);
  }

  stroke(path, strokeStyle, lineWidth) {
    Object.assign(this.context, { strokeStyle, lineWidth }).stroke(path);
  }

  write(text, x, y, { ink, paper }) {
    Object.assign(this.context, { strokeStyle: paper, fillStyle: ink, lineWidth: 3.5 });
    this.context.strokeText(text, x, y);
    this.context.fillText(text, x, y);
  }

  explain({ tone }) {
    const { map, layer } = this;
    this.canvas.ariaLabel = `${layer.name}. ${MAP_KEYS}`;
    this.choices.forEach((choice, i) => choice.setAttribute("aria-pressed", map.layers[i] === layer));
    this.legend.replaceChildren(
      html("strong", {}, layer.label),
      ...classNames(layer.steps).map((name, i) => key(name, `background: ${tone(layer.colours[i])}`)),
      ...map.marked.map(([name], kind) => key(name, `border-style: ${RING_STYLES[kind % 3]}`, "ring")),
      html("span", {}, `Width: ${layer.size_label.toLowerCase()}, up to ${number(map.widths[+(map.frame > 0)], 3)}`),
    );
  }
}
