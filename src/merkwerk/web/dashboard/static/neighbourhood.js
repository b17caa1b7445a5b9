// Pan and zoom for the picture of an entity's neighbours. Its links work without this script.
"use strict";

for (const figure of document.querySelectorAll(".neighbourhood")) {
  const svg = figure.querySelector("svg");
  const { width, height } = svg.viewBox.baseVal;
  const whole = { x: 0, y: 0, scale: 1 };
  const pointers = new Map();
  let view = whole;
  let travelled = 0;

  const within = (value, least, most) => Math.min(Math.max(value, least), most);
  const perPixel = () => 1 / svg.getScreenCTM().a;
  const pointAt = (x, y) => new DOMPoint(x, y).matrixTransform(svg.getScreenCTM().inverse());

  // The middle of the view stays inside the picture, so that it cannot get lost.
  const show = ({ x, y, scale }) => {
    const [w, h] = [width / scale, height / scale];
    view = { x: within(x, -w / 2, width - w / 2), y: within(y, -h / 2, height - h / 2), scale };
    svg.setAttribute("viewBox", `${view.x} ${view.y} ${w} ${h}`);
    svg.classList.toggle("zoomed", scale > 1);
  };
  const pan = (dx, dy) => show({ ...view, x: view.x + dx * perPixel(), y: view.y + dy * perPixel() });
  const zoom = (factor, around) => {
    const at = around ?? { x: view.x + width / view.scale / 2, y: view.y + height / view.scale / 2 };
    const scale = within(view.scale * factor, 0.5, 5);
    const kept = view.scale / scale;
    show({ x: at.x - (at.x - view.x) * kept, y: at.y - (at.y - view.y) * kept, scale });
  };

  const actions = {
    "+": () => zoom(1.3),
    "=": () => zoom(1.3),
    "-": () => zoom(1 / 1.3),
    0: () => show(whole),
    ArrowLeft: () => pan(-40, 0),
    ArrowRight: () => pan(40, 0),
    ArrowUp: () => pan(0, -40),
    ArrowDown: () => pan(0, 40),
  };
  for (const button of figure.querySelectorAll("[data-view]")) {
    button.addEventListener("click", actions[button.dataset.view]);
  }
  figure.addEventListener("keydown", (event) => {
    if (!actions[event.key] || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    actions[event.key]();
  });

  // A plain wheel scrolls the page. A pinch on a touchpad arrives as a wheel with Ctrl.
  svg.addEventListener("wheel", (event) => {
    if (!event.ctrlKey && !event.metaKey) return;
    event.preventDefault();
    zoom(Math.exp(-within(event.deltaY, -30, 30) / 100), pointAt(event.clientX, event.clientY));
  }, { passive: false });

  svg.addEventListener("pointerdown", (event) => {
    if (event.button) return;
    if (!pointers.size) travelled = 0;
    pointers.set(event.pointerId, { x: event.clientX, y: event.clientY });
  });
  addEventListener("pointermove", (event) => {
    const before = pointers.get(event.pointerId);
    if (!before) return;
    const now = { x: event.clientX, y: event.clientY };
    const other = [...pointers.values()].find((point) => point !== before);
    const apart = (a, b) => Math.hypot(a.x - b.x, a.y - b.y);
    pointers.set(event.pointerId, now);
    travelled += apart(now, before);
    if (other) zoom(apart(now, other) / (apart(before, other) || 1), pointAt(other.x, other.y));
    else pan(before.x - now.x, before.y - now.y);
  });
  for (const end of ["pointerup", "pointercancel"]) {
    addEventListener(end, (event) => pointers.delete(event.pointerId));
  }
  svg.addEventListener("dragstart", (event) => event.preventDefault());
  // A drag that began on a name is no click on it. A click by keyboard has no count.
  svg.addEventListener("click", (event) => {
    if (event.detail && travelled > 6) event.preventDefault();
  });

  figure.addEventListener("focusin", ({ target }) => {
    const box = target.matches("a:focus-visible") && target.getBBox();
    if (!box) return;
    show({
      x: within(view.x, box.x + box.width + 4 - width / view.scale, box.x - 4),
      y: within(view.y, box.y + box.height + 4 - height / view.scale, box.y - 4),
      scale: view.scale,
    });
  });
}
