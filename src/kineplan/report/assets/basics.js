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

// Show the lines that `describe(x, y)` returns beside the pointer, while it is over `node`.
function tooltip(node, describe) {
  const tip = document.getElementById("tip");
  node.addEventListener("pointerleave", () => (tip.hidden = true));
  node.addEventListener("pointermove", ({ clientX, clientY }) => {
    const box = node.getBoundingClientRect();
    const lines = describe(clientX - box.left, clientY - box.top);
    tip.hidden = !lines;
    if (!lines) return;
    tip.textContent = lines.join("\n");
    const place = (at, size, room) => `${Math.max(0, at + size + 30 > room ? at - size - 14 : at + 14)}px`;
    tip.style.left = place(clientX, tip.offsetWidth, innerWidth);
    tip.style.top = place(clientY, tip.offsetHeight, innerHeight);
  });
}

// Call `draw(width)` now and whenever the width of `node` changes.
function responsive(node, draw) {
  let width = node.clientWidth;
  draw(width);
  new ResizeObserver(() => {
    if (node.clientWidth !== width) requestAnimationFrame(() => draw((width = node.clientWidth)));
  }).observe(node);
}
