// What all charts share. Text enters the page only as text nodes, never as markup.

const DATA = JSON.parse(document.getElementById("data").textContent);

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}
const html = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);
const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const key = (name, style, kind = "") => html("span", {}, html("i", { class: `key ${kind}`, style }), name);
const shorten = (text, most) => (text.length > most ? `${text.slice(0, most - 1)}…` : text);

function number(value, digits = 4) {
  if (value === null || Number.isNaN(value)) return "–";
  const options = Math.abs(value) >= 10 ** digits ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: digits };
  return (value || 0).toLocaleString("en-US", options).replace("-", "−");
}

function clock(seconds) {
  const minutes = Math.round(seconds / 60);
  return [Math.floor(minutes / 60), minutes % 60].map((part) => String(part).padStart(2, "0")).join(":");
}

function button(text, title, onclick) {
  return Object.assign(html("button", { type: "button", title }, text), { onclick });
}

function roundStep(rough) {
  const power = 10 ** Math.floor(Math.log10(rough));
  return power * [1, 2, 5, 10].find((factor) => factor * power >= rough * 0.999);
}

// The page's colours as the browser has settled them, so that a canvas follows dark and high-contrast modes too.
function theme() {
  const { color, backgroundColor } = getComputedStyle(document.body);
  const dark = backgroundColor.match(/[\d.]+/g)[1] < 128;
  return { ink: color, paper: backgroundColor, tone: (colour) => (dark && DATA.colours.dark[colour]) || colour };
}

const tip = document.getElementById("tip");
let tipOwner;
const hideTip = () => (tip.hidden = true);

// Show `lines` beside the point of `node` that lies so many pixels from its corner.
function showTip(node, x, y, lines) {
  tip.hidden = !lines;
  tipOwner = node;
  if (!lines) return;
  const box = node.getBoundingClientRect(), { clientWidth, clientHeight } = document.documentElement;
  const place = (at, size, room) => Math.max(0, at + size + 30 > room ? at - size - 14 : at + 14);
  tip.textContent = lines.join("\n");
  tip.style.left = `${scrollX + place(box.left + x, tip.offsetWidth, clientWidth)}px`;
  tip.style.top = `${scrollY + place(box.top + y, tip.offsetHeight, clientHeight)}px`;
}

function pointerAt(node, { clientX, clientY }) {
  const box = node.getBoundingClientRect();
  return [clientX - box.left, clientY - box.top];
}

// Make the keys named in `actions` act while `node` has the focus. The browser keeps its own shortcuts.
function onKeys(node, actions) {
  node.addEventListener("keydown", (event) => {
    if (!actions[event.key] || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    actions[event.key](event);
  });
}

const painters = [];
const repaint = () => painters.forEach((paint) => paint());

// Call `draw(width)` now, whenever the width of `node` changes, and at each `repaint`.
function responsive(node, draw) {
  let width;
  const paint = () => draw((width = node.clientWidth));
  paint();
  painters.push(paint);
  new ResizeObserver(() => node.clientWidth !== width && requestAnimationFrame(paint)).observe(node);
}
