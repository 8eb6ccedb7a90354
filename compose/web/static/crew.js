// A crew's phone. Each result is stored here first, under a key of its own, and sent until the server says
// that it has recorded that key. The server counts a key once, so sending it again is always safe.
const RETRY = 3000, REFRESH = 10000, PATIENCE = 10000; // milliseconds
const BOUNCE = 700; // a second tap this soon is a gloved thumb, and would land on the next hole
const METRES_PER_DEGREE = 111195;
const COMPASS = ["north", "north-east", "east", "south-east", "south", "south-west", "west", "north-west"];
const $ = (selector, within = document) => within.querySelector(selector);

// What this phone keeps. Each result is an item of its own, so two tabs cannot overwrite each other's.
const store = {
  prefix: `compose 1 ${$("header").dataset.store} `,
  memory: new Map(), // for what the browser refused to store
  get(name) {
    try {
      return this.memory.get(name) ?? JSON.parse(localStorage.getItem(this.prefix + name));
    } catch {
      return null;
    }
  },
  set(name, value) {
    this.memory.delete(name);
    try {
      if (value === null) localStorage.removeItem(this.prefix + name);
      else localStorage.setItem(this.prefix + name, JSON.stringify(value));
    } catch {
      if (value !== null) this.memory.set(name, value);
    }
  },
  names() {
    const names = [...this.memory.keys()];
    try {
      const ours = Object.keys(localStorage).filter((name) => name.startsWith(this.prefix));
      return [...new Set([...names, ...ours.map((name) => name.slice(this.prefix.length))])];
    } catch {
      return names;
    }
  },
};

function unsent() {
  const items = store.names().filter((name) => name.startsWith("result ")).map((name) => store.get(name));
  return items.filter(Boolean).sort((a, b) => a.turn - b.turn);
}

const drop = (item) => store.set(`result ${item.key}`, null);
const keep = (item) => store.set(`result ${item.key}`, item);

function reported(hole, { result, kind, note }) {
  return { ...hole, result: result === "open" ? "" : result, kind, note };
}

// The server's list, with the results that it does not have yet laid over it.
function currentHoles() {
  const waiting = new Map(unsent().map((item) => [item.id, item]));
  const overlaid = (hole, item = waiting.get(hole.id)) => (item ? { ...reported(hole, item), unsent: true } : hole);
  const places = {}, placed = (hole) => ({ ...hole, place: (places[hole.list] = (places[hole.list] ?? 0) + 1) });
  return (store.get("list")?.holes ?? []).map((hole) => placed(overlaid(hole)));
}

// --- Talking to the server

let connected = null, barred = "", syncing = false, again = false, timer;

async function ask(path, fields) {
  const patience = new AbortController(), timeout = setTimeout(() => patience.abort(), PATIENCE);
  try {
    const sent = fields ? { method: "POST", body: new URLSearchParams(fields) } : {};
    const response = await fetch(path, { ...sent, signal: patience.signal });
    return { ...(await response.json()), status: response.status };
  } finally {
    clearTimeout(timeout);
  }
}

async function send() {
  const held = new Set(); // a hole's results must arrive in their order
  for (const item of unsent()) {
    if (held.has(item.id) || !store.get(`result ${item.key}`)) continue;
    const { turn, refusal, ...fields } = item;
    const answer = await ask("result", fields);
    if (answer.recorded === item.key) {
      const list = store.get("list");
      if (list) store.set("list", { ...list, holes: list.holes.map((h) => (h.id === item.id ? reported(h, item) : h)) });
      drop(item);
    } else {
      held.add(item.id);
      if (store.get(`result ${item.key}`)) keep({ ...item, refusal: answer.error ?? "The server gave no receipt." });
    }
    draw();
  }
}

async function sync() {
  if (syncing) return void (again = true);
  clearTimeout(timer);
  [syncing, again] = [true, false];
  try {
    await send();
    const list = await ask("holes");
    [connected, barred] = [true, list.error ?? ""];
    if (list.holes) store.set("list", list);
    else if (list.status === 403) store.set("list", null); // a withdrawn link keeps only its unsent results
  } catch {
    connected = false;
  }
  syncing = false;
  draw();
  timer = setTimeout(sync, again ? 0 : !connected || unsent().some((item) => !item.refusal) ? RETRY : REFRESH);
}

// --- What the crew does

// The hole on view changes only when the crew says so, or a result could land on a hole that it never dug.
let viewed = null, chosen = null, steadyAt = 0;

function show(hole, filled = hole?.result ? hole : {}) {
  [viewed, chosen] = [hole ?? null, hole?.id ?? null];
  for (const name of ["kind", "note"]) $(`#${name}`).value = filled[name] ?? "";
  remember();
  steadyAt = performance.now() + BOUNCE;
  setTimeout(draw, BOUNCE + 10);
}

const typed = () => ({ kind: $("#kind").value.trim(), note: $("#note").value.trim() });
const remember = () => store.set("view", viewed && { hole: viewed, typed: typed() });

function onwards() {
  const holes = currentHoles(), at = holes.findIndex((hole) => hole.id === store.get("last"));
  show([...holes.slice(at + 1), ...holes].find((hole) => !hole.result));
}

function open(id) {
  show(currentHoles().find((hole) => hole.id === id));
  draw();
  $("#id").focus({ preventScroll: true });
  scrollTo(0, 0);
}

function record(result) {
  if (performance.now() < steadyAt) return;
  const earlier = unsent();
  earlier.filter((item) => item.id === chosen && item.refusal).forEach(drop);
  // randomUUID needs HTTPS, and this does not.
  const key = Array.from(crypto.getRandomValues(new Uint32Array(4)), (part) => part.toString(36)).join("-");
  const turn = Math.max(0, ...earlier.map((item) => item.turn)) + 1, { kind, note } = typed();
  const signed = { who: $("#who").value.trim(), correct: viewed.result ? "yes" : "" };
  keep({ key, turn, id: chosen, result, kind: result === "open" ? "" : kind, note, ...signed });
  store.set("last", chosen);
  navigator.vibrate?.(40);
  onwards();
  draw();
  sync();
}

// --- Drawing

function element(tag, attributes = {}, text = "") {
  const drawn = ["circle", "polyline", "text"].includes(tag);
  const made = drawn ? document.createElementNS($("#route").namespaceURI, tag) : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.textContent = text;
  return made;
}

function write(selector, text) {
  if ($(selector).textContent !== text) $(selector).textContent = text; // or a screen reader would repeat it
}

const drawnFrom = {};
function redraw(selector, data, children) {
  if (drawnFrom[selector] !== (drawnFrom[selector] = JSON.stringify(data))) $(selector).replaceChildren(...children());
}

// East and north of `origin`: in metres from degrees, and otherwise in the survey's own units.
function offset([x, y], [x0, y0]) {
  if (!store.get("list").degrees) return [x - x0, y - y0];
  const east = (((x - x0 + 540) % 360) - 180) * Math.cos((y0 * Math.PI) / 180);
  return [east * METRES_PER_DEGREE, (y - y0) * METRES_PER_DEGREE];
}

function way(hole, holes, degrees) {
  const from = holes.find((one) => one.id === store.get("last") && one.result && one !== hole);
  if (!hole.at || !from?.at) return "";
  const [east, north] = offset(hole.at, from.at), distance = Math.hypot(east, north);
  const bearing = Math.round((Math.atan2(east, north) * 180) / Math.PI + 360) % 360;
  const far = distance.toLocaleString([], { maximumFractionDigits: distance < 10 ? 1 : 0 });
  return `${far} ${degrees ? "m" : "units"} ${COMPASS[Math.round(bearing / 45) % 8]} (${bearing}°) of ${from.id}`;
}

function route(hole, holes) {
  const placed = holes.filter((one) => one.at && one.list === hole.list);
  if (!hole.at || placed.length < 2) return [];
  const points = placed.map((one) => offset(one.at, hole.at));
  const ends = [0, 1].map((axis) => [Math.min, Math.max].map((end) => end(...points.map((point) => point[axis]))));
  const scale = 100 / (Math.max(...ends.map(([low, high]) => high - low)) || 1);
  const [x0, y0] = ends.map(([low, high]) => (low + high) / 2);
  const spot = ([x, y]) => [50 + (x - x0) * scale, 50 - (y - y0) * scale];
  const dot = ([cx, cy], r, kind) => element("circle", { cx, cy, r, class: kind });
  return [
    element("text", { x: 50, y: -11 }, "N↑"),
    element("polyline", { points: points.map(spot).join(" ") }),
    ...placed.map((one, at) => dot(spot(points[at]), 2.5, one.result ? "done" : "")),
    dot(spot([0, 0]), 7, "here"),
  ];
}

function facts(hole, degrees) {
  const spans = [...hole.facts, ["ranking:", hole.category]].map(([name, value]) => {
    const span = element("span", {}, `${name} `);
    span.append(element("b", {}, value));
    return span;
  });
  const place = degrees && hole.at && `${hole.at[1]},${hole.at[0]}`;
  return place ? [...spans, element("a", { href: `geo:${place}?q=${place}` }, "Open in a map app")] : spans;
}

const inWords = (hole) => [hole.result && hole.result !== "open" ? hole.result : "not dug", hole.kind].filter(Boolean).join(", ");

function line(hole) {
  const item = $("#line").content.cloneNode(true), state = $(".state", item);
  $(".place", item).textContent = hole.place;
  $("b", item).textContent = hole.id;
  state.textContent = [hole.result || (hole.unsent && "not dug"), hole.unsent && "unsent"].filter(Boolean).join(" · ");
  state.className += ` ${hole.unsent ? "unsent" : hole.result}`;
  $("button", item).ariaCurrent = hole.id === chosen ? "true" : null;
  $("button", item).onclick = () => open(hole.id);
  return item;
}

function refusal(item) {
  const box = $("#refusal").content.cloneNode(true);
  const [reason, correctable] = item.refusal.split(" If the record is wrong");
  $("b", box).textContent = `Not recorded: ${item.id}, ${inWords(item)}${item.note && `, “${item.note}”`}.`;
  $("span", box).textContent = `${reason} It is kept on this phone.`;
  $(".insist", box).hidden = !correctable;
  $(".insist", box).onclick = () => (keep({ ...item, correct: "yes", refusal: "" }), draw(), sync());
  $(".discard", box).onclick = () => confirm(`Discard the result for ${item.id}?`) && (drop(item), draw(), sync());
  return box;
}

function drawHole(hole, holes, degrees) {
  const listed = holes.some((one) => one.id === hole.id);
  write("#count", listed ? `Hole ${hole.place} of ${holes.filter((one) => one.list === hole.list).length}` : "");
  write("#id", hole.id);
  $("#id").classList.toggle("long", hole.id.length > 8);
  write("#way", way(hole, holes, degrees));
  redraw("#route", [hole.id, holes], () => route(hole, holes));
  redraw("#facts", hole, () => facts(hole, degrees));
  const reportedAs = hole.result && `Reported as ${inWords(hole)}. To change that, press the right result.`;
  write("#on-record", listed ? reportedAs : "This hole is no longer on your list. If you have dug it, record it all the same.");
  $("#on-record").hidden = $("#correcting").hidden = listed && !hole.result;
  $("#correcting [value=open]").hidden = !hole.result;
  // Not `disabled`, which would take the keyboard's focus away.
  for (const button of document.querySelectorAll("#hole button")) button.ariaDisabled = performance.now() < steadyAt;
}

function idleWords(list, holes, waiting) {
  if (!list) return connected === false ? ["No connection", "Your holes will appear once the server is in reach."] : [barred ? "" : "Fetching your holes", ""];
  if (list.closed) return ["The site is closed", "Dig no more holes."];
  if (!holes.length) return ["No holes yet", "They appear here when the manager hands them out."];
  return ["List done", waiting.length ? "Keep this page open until all is sent." : "The next list will appear here."];
}

function draw() {
  const list = store.get("list"), holes = currentHoles(), waiting = unsent();
  const standing = holes.find((one) => one.id === chosen);
  if (!viewed && holes.some((one) => !one.result)) onwards();
  else if (standing && standing.result !== viewed.result) show(standing, typed());
  const hole = list && !list.closed && (standing ?? viewed), last = holes.find((one) => one.id === store.get("last"));
  const link = connected === false ? "Offline" : barred ? "No access" : "";
  write("#sync", [link, waiting.length && `${waiting.length} unsent`].filter(Boolean).join(" · ") || (connected ? "✓ All sent" : "Connecting"));
  $("#sync").classList.toggle("waiting", Boolean(link || waiting.length));
  const fragile = waiting.length && store.memory.size ? "This browser stores nothing, so keep this page open until all is sent." : "";
  write("#trouble", barred ? barred + (waiting.length ? " Unsent results stay on this phone for the new link." : "") : fragile);
  $("#trouble").hidden = !$("#trouble").textContent;
  const refused = barred ? [] : waiting.filter((item) => item.refusal);
  redraw("#refused", refused, () => refused.map(refusal));
  [$("#hole").hidden, $("#idle").hidden, $("#last").hidden] = [!hole, Boolean(hole), !last?.result || viewed?.result || list.closed];
  if (hole) drawHole(hole, holes, list.degrees);
  idleWords(list, holes, waiting).forEach((text, at) => write(at ? "#idle p" : "#idle h2", text));
  if (last) write("#last span", `${last.id}: ${inWords(last)} ${last.unsent ? "(unsent)" : "✓"}`);
  const current = new Set([holes.at(-1), ...holes.filter((one) => !one.result || one.unsent)].map((one) => one?.list));
  const earlier = holes.filter((one) => !current.has(one.list));
  redraw("#holes", [chosen, holes], () => holes.filter((one) => current.has(one.list)).map(line));
  redraw("#earlier ol", [chosen, earlier], () => earlier.map(line));
  $("#earlier").hidden = !earlier.length;
  const kinds = [...new Set(holes.map((one) => one.kind).filter(Boolean))];
  redraw("#kinds", kinds, () => kinds.map((value) => element("option", { value })));
}

for (const button of document.querySelectorAll("#hole button[value]")) button.onclick = () => record(button.value);
$("#keep").onclick = () => (onwards(), draw());
$("#last button").onclick = () => open(store.get("last"));
$(".typed").oninput = remember;
$("#who").value = store.get("who") ?? "";
$("#who").oninput = () => store.set("who", $("#who").value);
addEventListener("online", sync);
addEventListener("storage", draw);
addEventListener("beforeunload", (event) => store.memory.size && unsent().length && event.preventDefault());
document.addEventListener("visibilitychange", () => document.hidden || sync());
if (store.get("view")) show(store.get("view").hole, store.get("view").typed);
draw();
sync();
fetch("./", { cache: "reload" }).catch(() => {}); // renews the copy of this page that opens offline
