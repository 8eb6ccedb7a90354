// The manager's and the expert's pages. A form is sent without leaving the page, so a mistake loses nothing.
const PULSE = 1500, BUSY_PULSE = 300; // milliseconds between questions to the server
const $ = (selector, within = document) => within.querySelector(selector);
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
let version = document.body.dataset.version, sending = 0, timer;

function paragraph(className, textContent) {
  return Object.assign(document.createElement("p"), { className, textContent });
}

function say({ said, notices }) {
  const lines = [...(said ? [paragraph("success", said)] : []), ...notices.map((text) => paragraph("warning", text))];
  $("#said").replaceChildren(...lines);
}

function localTimes(within) {
  const style = { day: "numeric", month: "short", hour: "2-digit", minute: "2-digit" };
  for (const time of all("time", within)) time.textContent = new Date(time.dateTime).toLocaleString([], style);
}

// A message that cites one of the command line's options goes beside the field that stands for it.
function complain(form, { error, field }) {
  const cited = error.match(/--[a-z-]+/g) ?? [];
  const fields = all("[data-field]", form);
  const flagOf = (one) => cited.find((flag) => one.dataset.flag?.split(" ").includes(flag));
  const remedy = fields.find(flagOf);
  const place = fields.find((one) => one.dataset.field === field) ?? remedy;
  const message = Object.assign(paragraph("error", error), { id: "error", role: "alert" });
  if (place) place.append(message);
  else if (form.closest("[data-live]")) $("#said").replaceChildren(message); // the form may be redrawn
  else ($(":scope > .actions, fieldset > .actions", form) ?? form).append(message);
  if (remedy) $("label", remedy).after(paragraph("error", `This is ${flagOf(remedy)}.`));
  for (const one of [place, remedy]) one?.closest("details")?.setAttribute("open", "");
  const input = place?.matches(".field") && $("input, select, textarea", place);
  if (input) {
    input.setAttribute("aria-invalid", "true");
    input.setAttribute("aria-describedby", "error");
    input.focus();
  }
  message.scrollIntoView({ block: "nearest" });
}

function confirmed(button) {
  const dialog = $("#confirm");
  $("#question").textContent = button.dataset.confirm;
  $(".primary", dialog).textContent = button.textContent;
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((answer) => (dialog.onclose = () => answer(dialog.returnValue === "yes")));
}

async function post(form, body) {
  const file = $("[type=file]", form);
  if (file?.files[0]?.size > file?.dataset.megabytes * 1e6) {
    return { field: file.name, error: `That is more than the limit of ${file.dataset.megabytes} MB.` };
  }
  try {
    return await (await fetch(form.getAttribute("action"), { method: "POST", body })).json();
  } catch {
    const changed = file?.files.length ? " If the file has changed since you chose it, choose it again." : "";
    return { error: `The server did not answer. The log shows whether this went through.${changed}` };
  }
}

document.addEventListener("submit", async (event) => {
  const { target: form, submitter } = event;
  if (form.getAttribute("method") !== "post") return;
  event.preventDefault();
  const body = new FormData(form, submitter);
  if (form.ariaBusy || (submitter?.dataset.confirm && !(await confirmed(submitter)))) return;
  all(".error").forEach((message) => message.remove());
  all("[aria-invalid]").forEach((input) => input.removeAttribute("aria-invalid"));
  form.ariaBusy = "true";
  sending++;
  pulseIn(BUSY_PULSE);
  const answer = await post(form, body);
  sending--;
  // A form stays busy while its page is being left, or a second click would send it again.
  if (answer.error || !answer.said) form.ariaBusy = null;
  if (answer.error) return complain(form, answer);
  if (!answer.go) return pulseIn(BUSY_PULSE);
  sessionStorage.setItem("said", JSON.stringify(answer));
  const there = new URL(answer.go, location);
  if (there.pathname + there.search !== location.pathname + location.search) return location.assign(there);
  history.scrollRestoration = there.hash ? "auto" : "manual"; // what is said stands at the top
  history.replaceState(null, "", there);
  location.reload();
});

document.addEventListener("click", async ({ target }) => {
  if (!target.matches("[data-copy]")) return;
  $("input", target.closest(".share")).select();
  target.textContent = document.execCommand("copy") ? "Copied" : "Copy it by hand"; // plain HTTP has no clipboard API
});

document.addEventListener("keydown", (event) => {
  const step = { j: 1, k: -1 }[event.key], lines = all("#queue li a");
  if (!step || event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input, select, textarea")) return;
  lines[lines.findIndex((line) => line.ariaCurrent) + step]?.click();
});

// Redraws the parts that are marked live. One that somebody is using waits for the next pulse.
async function refresh() {
  const address = new URL(location);
  if ($("[name=id][type=hidden]")) address.searchParams.set("id", $("[name=id][type=hidden]").value);
  const fresh = new DOMParser().parseFromString(await (await fetch(address)).text(), "text/html");
  const parts = all("[data-live]").filter((part) => fresh.getElementById(part.id));
  if (sending || $("dialog[open], [data-live] :is(:focus-visible, :active)")) return;
  localTimes(fresh);
  for (const part of parts) {
    const next = fresh.getElementById(part.id);
    for (const open of all("details[open]", part)) fresh.getElementById(open.id)?.setAttribute("open", "");
    for (const plot of all("img.plot", next)) {
      const shown = document.getElementById(plot.id); // it stays on view until its successor has come
      if (!shown) continue;
      shown.alt = plot.alt;
      if (shown.complete) shown.src = plot.getAttribute("src");
      plot.replaceWith(shown);
    }
    part.replaceWith(next);
  }
  version = fresh.body.dataset.version;
}

async function pulse() {
  let news = { task: "", failure: "" };
  try {
    news = await (await fetch("pulse")).json();
    if (!news.error && news.version !== version && !document.hidden && $("[data-live]")) await refresh();
  } catch {
    news.error = "The server does not answer, so this page may be out of date. It keeps trying.";
  }
  $("#lost").hidden = !($("#lost").textContent = news.error ?? "");
  $("#failure").hidden = !($("#failure span").textContent = news.failure ?? "");
  $("#working").hidden = !news.task;
  $("#working span").textContent = news.task ? `${news.task}…` : "";
  if (news.share) $("#working progress").value = news.share;
  else $("#working progress").removeAttribute("value");
  pulseIn(news.task || sending ? BUSY_PULSE : PULSE);
}

function pulseIn(delay) {
  clearTimeout(timer);
  timer = setTimeout(pulse, delay);
}

say(JSON.parse(sessionStorage.getItem("said")) ?? { notices: [] });
sessionStorage.removeItem("said");
localTimes(document);
document.getElementById(location.hash.slice(1))?.closest("details")?.setAttribute("open", "");
const chosen = $("#queue [aria-current]");
$("#queue ol")?.scrollTo((chosen?.offsetLeft ?? 0) - 100, (chosen?.offsetTop ?? 0) - 200);
pulseIn(BUSY_PULSE);
