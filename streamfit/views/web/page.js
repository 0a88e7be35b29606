// Asks for one view at a time and shows it. Users' text goes in through textContent only.

const PAUSE_MS = 1000, PATIENCE_MS = 5000;
const DEFAULTS = { sort: "urgency", search: "", page: "0", ahead: "true" };
const TONES = { ok: "good", past: "alarm", soon: "warn", stale: "warn", "warming up": "warn", "too slow": "warn", undefined: "warn" };
const ALWAYS_COUNTED = ["series", "in the fit", "rows", "bad"];

const $ = (selector) => document.querySelector(selector);
const grouped = (number) => number.toLocaleString("en");
const token = new URLSearchParams(location.search).get("token")?.replaceAll(" ", "+");
// Behind a proxy the page may be at /fits as well as at /fits/.
const api = `${location.origin}${location.pathname.replace(/\/?$/, "/")}api/view`;
const query = {};
let rows = new Map(), view, shownAt, timer, asking;

// Text that is left alone stays selected.
function write(element, text) {
  if (element.textContent === text) return;
  // A long topic breaks best after a slash.
  element.replaceChildren(...text.split(/(?<=\/)/).flatMap((piece) => [document.createElement("wbr"), piece]).slice(1));
}

function fill(element, { texts }) {
  for (const part of element.querySelectorAll("[data-text]")) {
    const text = texts[part.dataset.text];
    write(part, text);
    if (part.classList.contains("pill")) part.className = `pill ${TONES[text] ?? ""}`;
  }
  element.dataset.alert = texts.alert ?? "";
}

function showFigures(list, counts, more = []) {
  const counted = Object.entries(counts).filter(([name, count]) => count || ALWAYS_COUNTED.includes(name));
  list.replaceChildren(...[...more, ...counted.map(([name, count]) => [name, grouped(count)])].map(([name, text]) => {
    const [pair, term, value] = ["div", "dt", "dd"].map((tag) => document.createElement(tag));
    term.textContent = name;
    value.textContent = text;
    pair.append(term, value);
    return pair;
  }));
}

function newRow(id) {
  const row = $("#row").content.firstElementChild.cloneNode(true);
  row.onclick = () => change({ series: id });
  return row;
}

// A series keeps its element, so that a click or the focus survives an update.
function showTable() {
  const body = $("#rows"), focused = document.activeElement;
  rows = new Map(view.rows.map(({ id }) => [id, rows.get(id) ?? newRow(id)]));
  view.rows.forEach((series, place) => {
    const row = rows.get(series.id);
    fill(row, series);
    row.cells[0].title = series.name;
    for (const cell of row.cells) cell.classList.toggle("blank", cell.textContent === "–");
    row.ariaCurrent = series.id === view.chosen?.id;
    if (body.children[place] !== row) body.insertBefore(row, body.children[place] ?? null);
  });
  while (body.children.length > rows.size) body.lastElementChild.remove();
  if (focused !== document.activeElement) focused.focus({ preventScroll: true });

  const last = view.first + rows.size;
  $("#list").classList.toggle("no-threshold", !view.has_limits);
  $("#empty").hidden = view.found > 0 || Boolean(view.hint && !view.totals.rows);
  write($("#empty"), view.totals.series ? "No series matches." : "Waiting for the first reading.");
  $("#hint").hidden = !view.hint;
  $("#hint").classList.toggle("warn", !view.totals.rows);
  write($("#hint"), view.hint);
  $("#pages").hidden = view.found === rows.size;
  write($("#range"), `${grouped(view.first + 1)}–${grouped(last)} of ${grouped(view.found)}`);
  // A button that is really disabled drops the focus.
  $("#previous").ariaDisabled = view.page === 0;
  $("#next").ariaDisabled = last === view.found;
  for (const button of document.querySelectorAll("[data-sort]")) {
    const direction = { [button.dataset.sort]: "ascending", [`-${button.dataset.sort}`]: "descending" }[query.sort];
    if (button.closest("th")) button.closest("th").ariaSort = direction ?? null;
    else button.ariaPressed = Boolean(direction);
  }
}

function showDetail() {
  const series = view?.chosen;
  $("#detail").hidden = !series;
  if (!series) return;
  $("#detail").classList.toggle("chosen", series.id === query.series);
  fill($("#detail"), series);
  write($("h2"), series.name);
  write($("#summary"), series.summary.join("\n"));
  $("#zoom").hidden = !series.chart.crossing;
  drawChart($("#chart"), series.chart);
  write($("#legend .band"), `${Number((100 * series.level).toFixed(4))}% prediction band`);
  for (const key of $("#legend").children) key.hidden = !$(`#chart .${key.className}`);
  showFigures($("#counts"), series.counts, Object.entries(series.figures));
}

function showEvents() {
  const list = $("#events");
  $("#history").hidden = !view.events.length;
  while (list.children.length > view.events.length) list.lastElementChild.remove();
  view.events.forEach((event, place) => {
    const item = list.children[place] ?? list.appendChild($("#event").content.firstElementChild.cloneNode(true));
    fill(item, event);
    Object.assign(item.querySelector("a"), { href: address({ ...query, series: event.id }), hidden: !event.id });
  });
}

function showHeader() {
  showFigures($("#totals"), view.totals);
  write($("#zone"), `Times are in ${view.zone}.`);
  for (const [kind, words] of [["past", "past a limit"], ["soon", "soon"], ["stale", "stale"]]) {
    $(`#${kind}`).hidden = !view[kind];
    write($(`#${kind}`), `${grouped(view[kind])} ${words}`);
  }
}

function showLink(trouble) {
  const since = shownAt ? ` These figures are from ${shownAt.toLocaleTimeString("en-GB", { timeZoneName: "short" })}.` : "";
  const problems = trouble ? [trouble + since] : view.problems.map((text) => text[0].toUpperCase() + text.slice(1));
  const state = trouble ? "offline" : view.is_lost ? "source lost" : problems.length ? "failing" : "live";
  write($("#lost"), problems.join("\n"));
  $("#lost").hidden = !problems.length;
  document.body.classList.toggle("lost", Boolean(trouble));
  const alerts = trouble ? 0 : view.past + view.soon;
  document.title = `${alerts ? `(${alerts}) ` : ""}streamfit${problems.length ? ` (${state})` : ""}`;
  write($("#link"), state);
  $("#link").className = `pill ${problems.length ? "alarm" : "good"}`;
}

// The next request waits for this one, so a slow browser asks less often and nothing piles up.
async function refresh() {
  clearTimeout(timer);
  asking?.abort();
  const mine = asking = new AbortController();
  setTimeout(() => mine.abort(), PATIENCE_MS);
  let answer, trouble = "Connection lost; trying again.";
  try {
    // Not in a header, which a proxy's own login may need.
    const response = await fetch(`${api}?${new URLSearchParams({ ...query, ...token && { token } })}`, { signal: mine.signal });
    if (response.status === 400 && (query.sort !== DEFAULTS.sort || query.page !== DEFAULTS.page)) {
      return change({ sort: DEFAULTS.sort, page: DEFAULTS.page });
    }
    if (response.ok) answer = await response.json();
    if (response.status === 401) trouble = "The token is no longer accepted; open the address that streamfit printed.";
  } catch {
    // The banner says so.
  }
  if (mine !== asking) return;
  if (!document.hidden) timer = setTimeout(refresh, PAUSE_MS);
  if (!answer) return showLink(trouble);
  [view, shownAt, query.page] = [answer, new Date(), String(answer.page)];
  showLink();
  showHeader();
  showTable();
  showDetail();
  showEvents();
}

// The address holds what is shown, so that it survives a reload and can be sent to someone.
function address(parts) {
  return `#${new URLSearchParams(Object.entries(parts).filter(([name, value]) => value !== DEFAULTS[name]))}`;
}

function follow() {
  const given = new URLSearchParams(location.hash.slice(1));
  delete query.series;
  for (const name of ["series", ...Object.keys(DEFAULTS)]) {
    const value = given.get(name) ?? DEFAULTS[name];
    if (value !== undefined) query[name] = value;
  }
  if ($("#search").value !== query.search) $("#search").value = query.search;
  $("#ahead").checked = query.ahead !== "false";
  return refresh();
}

function change(parts) {
  // Going back then closes the series.
  const opens = parts.series !== undefined && query.series === undefined;
  history[opens ? "pushState" : "replaceState"](null, "", address({ ...query, ...parts }));
  return follow();
}

async function turnPage({ target }, by) {
  if (target.ariaDisabled === "true") return;
  await change({ page: String(Math.max(0, Number(query.page) + by)) });
  if ($("#list").getBoundingClientRect().top < 0) $("#list").scrollIntoView();
}

function closeDetail() {
  rows.get(query.series)?.querySelector("button").focus({ preventScroll: true });
  change({ series: undefined });
}

for (const button of document.querySelectorAll("[data-find]")) {
  const { find } = button.dataset;
  button.onclick = () => change({ search: query.search === find ? "" : find, page: "0" });
}
for (const button of document.querySelectorAll("[data-sort]")) {
  const { sort } = button.dataset;
  button.onclick = () => change({ sort: query.sort === sort && sort !== "urgency" ? `-${sort}` : sort, page: "0" });
}
$("#search").oninput = ({ target }) => change({ search: target.value, page: "0" });
$("#ahead").onchange = ({ target }) => change({ ahead: String(target.checked) });
$("#previous").onclick = (event) => turnPage(event, -1);
$("#next").onclick = (event) => turnPage(event, 1);
document.onvisibilitychange = refresh;
$("#close").onclick = closeDetail;
document.onkeydown = ({ key }) => key === "Escape" && query.series !== undefined && closeDetail();
window.onresize = showDetail;
window.onhashchange = follow;
follow();
