// Every page works without this script. It keeps a page current, says how old it is, and shows a plot's values.
"use strict";

const REFRESH_EVERY = 30_000;
const ASK_AGAIN_AFTER = 2000; // for a page whose figures are still being worked out
const GIVE_UP_AFTER = 60_000;
// A page that was slow to make is asked for less often, so that an open tab is never much of a load.
const REST_FACTOR = 20;

let shownAt = Date.now();
let dueAt = shownAt + pauseAfter(performance.now());
let failure = "";
let pointedAt = null;

function pauseAfter(took, page = document) {
  return page.querySelector("main[data-refreshes=soon]") ? ASK_AGAIN_AFTER : Math.max(REFRESH_EVERY, REST_FACTOR * took);
}

function age(seconds) {
  if (seconds < 90) return `${seconds} s`;
  return seconds < 5400 ? `${Math.round(seconds / 60)} min` : `${Math.round(seconds / 3600)} h`;
}

function setText(element, text) {
  if (element && element.textContent !== text) element.textContent = text;
}

function showAge() {
  const place = document.getElementById("age");
  const seconds = Math.round((Date.now() - shownAt) / 1000) + Number(place?.dataset.seconds);
  setText(place, seconds < 5 ? "" : `, ${age(seconds)} ago`);
  const outdated = document.getElementById("outdated");
  outdated.hidden = !failure;
  setText(outdated, failure && `This page is out of date. ${failure}`);
}

function isInUse() {
  const field = document.activeElement;
  return (field?.matches("main input") && field.value !== field.defaultValue) || !getSelection().isCollapsed;
}

// Rows come, go and change places, so a control is known by what it is and by its row, not by its position.
function identity(control) {
  const owner = control.closest("details[id], table[id]")?.id;
  const row = control.closest("tr")?.cells[0].textContent;
  return JSON.stringify([control.tagName, control.getAttribute("href"), control.getAttribute("name"), owner, row]);
}

function replaceMain(page) {
  const [old, fresh] = [document, page].map((root) => root.querySelector("main"));
  for (const details of old.querySelectorAll("details[id]")) page.getElementById(details.id)?.toggleAttribute("open", details.open);
  const wanted = identity(document.activeElement);
  const alike = (main) => [...main.querySelectorAll("a, button, input, summary, [tabindex]")].filter((control) => identity(control) === wanted);
  const focused = alike(old).indexOf(document.activeElement);
  const [x, y] = [scrollX, scrollY];
  document.title = page.title;
  old.replaceWith(fresh);
  alike(fresh)[focused]?.focus({ preventScroll: true });
  scrollTo(x, y);
  pointedAt = null;
}

async function refresh() {
  const askedAt = Date.now();
  let pause = REFRESH_EVERY;
  dueAt = Infinity;
  try {
    const reply = await fetch(location.href, { headers: { Accept: "text/html" }, signal: AbortSignal.timeout(GIVE_UP_AFTER) });
    const page = new DOMParser().parseFromString(await reply.text(), "text/html");
    pause = pauseAfter(Date.now() - askedAt, page);
    const showsError = Boolean(document.getElementById("error"));
    if (reply.status === 401 || reply.status === 403) {
      location.reload();
    } else if (page.getElementById("outdated") && (reply.status < 500 || showsError || !page.getElementById("error"))) {
      // It is one of our pages, and not a passing error that would take the place of the last figures.
      failure = "";
      if (!isInUse()) {
        replaceMain(page);
        shownAt = Date.now();
      } else if (Date.now() - shownAt > 2 * pause) {
        failure = "It is not renewed while you edit a search or have text selected.";
      }
    } else {
      failure = page.getElementById("cause")?.textContent ?? `The exporter answered with status ${reply.status}.`;
      pause = Math.min(pause, REFRESH_EVERY);
    }
  } catch {
    failure = "The exporter does not answer.";
  }
  dueAt = Date.now() + pause;
  showAge();
}

setInterval(() => {
  showAge();
  if (Date.now() >= dueAt && !document.hidden && document.querySelector("main[data-refreshes]")) refresh();
}, 1000);

// After Back, a search field would still hold the words that led away from this page.
addEventListener("pageshow", (event) => event.persisted && document.querySelectorAll("main form").forEach((form) => form.reset()));

function element(name, text) {
  return Object.assign(document.createElement(name), { textContent: text });
}

function pointAt(bucket) {
  if (bucket === pointedAt) return;
  pointedAt?.classList.remove("current");
  pointedAt?.closest(".plot").querySelector(".tip").setAttribute("hidden", "");
  pointedAt = bucket;
  if (!bucket) return;

  // The title is what a browser shows without this script, and would come up beside the tip.
  bucket.dataset.text ??= bucket.textContent;
  bucket.replaceChildren();
  const [heading, ...lines] = bucket.dataset.text.split("\n");
  const plot = bucket.closest(".plot");
  const tip = plot.querySelector(".tip");
  const legend = [...plot.parentElement.querySelectorAll("#groups li")];
  const rows = lines.map((line) => {
    const [row, cut] = [element("div", ""), line.lastIndexOf(": ")];
    const label = line.slice(0, cut);
    const swatch = legend.find((item) => item.querySelector("span").textContent === label)?.querySelector("i");
    row.append(swatch?.cloneNode() ?? "", element("span", label), element("b", line.slice(cut + 2)));
    return row;
  });
  tip.replaceChildren(element("p", heading), ...rows);
  tip.hidden = false;
  bucket.classList.add("current");

  const [area, box] = [plot.getBoundingClientRect(), bucket.getBoundingClientRect()];
  const fitsRight = box.right + 12 + tip.offsetWidth <= area.right;
  const left = fitsRight ? box.right + 12 : box.left - 12 - tip.offsetWidth;
  tip.style.left = `${Math.max(left - area.left, 0)}px`;
}

for (const type of ["pointermove", "pointerdown"]) {
  document.addEventListener(type, (event) => pointAt(document.elementFromPoint(event.clientX, event.clientY)?.closest(".bucket") ?? null));
}

function closeMenus(except) {
  for (const menu of document.querySelectorAll(".menu[open]")) if (menu !== except) menu.open = false;
}

document.addEventListener("click", (event) => closeMenus(event.target.closest("summary")?.parentElement));

document.addEventListener("keydown", (event) => {
  const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  if (event.key === "Escape") closeMenus();
  if (event.key === "Escape" || event.key === "Tab") pointAt(null);
  if (!step || !event.target.matches(".plot")) return;
  const buckets = [...event.target.querySelectorAll(".bucket")];
  pointAt(pointedAt ? (buckets[buckets.indexOf(pointedAt) + step] ?? pointedAt) : buckets.at(-1));
  event.preventDefault();
});
