// Asks for one view at a time and shows it. Users' text goes in through textContent only.

const PAUSE_MS = 1000, PATIENCE_MS = 5000;
const ALWAYS_COUNTED = ["series", "in the fit", "rows", "missing", "bad", "late"];

const $ = (selector) => document.querySelector(selector);
const grouped = (number) => number.toLocaleString("en");
const token = new URLSearchParams(location.search).get("token")?.replaceAll(" ", "+");
const query = { sort: "urgency", search: "", page: 0, ahead: true };
let rows = new Map(), view, shownAt, timer, asking;

// Text that is left alone stays selected.
function write(element, text) {
  if (element.textContent === text) return;
  // A long topic breaks best after a slash.
  element.replaceChildren(...text.split(/(?<=\/)/).flatMap((piece) => [document.createElement("wbr"), piece]).slice(1));
}

function fill(element, series) {
  for (const part of element.querySelectorAll("[data-text]")) write(part, series.texts[part.dataset.text]);
  element.querySelector(".pill").className = `pill ${series.is_ok ? "good" : "warn"}`;
  element.classList.toggle("past", series.is_past);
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
  row.onclick = async () => {
    await change({ series: id });
    $("#detail").scrollIntoView({ block: "nearest" });
  };
  return row;
}

// A series keeps its element, so that a click or the focus survives an update.
function showTable() {
  const body = $("#rows"), focused = document.activeElement;
  rows = new Map(view.rows.map(({ id }) => [id, rows.get(id) ?? newRow(id)]));
  view.rows.forEach((series, place) => {
    const row = rows.get(series.id);
    fill(row, series);
    for (const cell of row.cells) cell.classList.toggle("blank", cell.textContent === "–");
    row.ariaCurrent = series.id === view.chosen?.id;
    if (body.children[place] !== row) body.insertBefore(row, body.children[place] ?? null);
  });
  while (body.children.length > rows.size) body.lastElementChild.remove();
  if (focused !== document.activeElement) focused.focus({ preventScroll: true });

  const last = view.first + rows.size;
  $("#list").classList.toggle("no-threshold", view.threshold === null);
  write($("th.threshold button"), `Reaches ${view.threshold}`);
  $("#empty").hidden = view.found > 0;
  write($("#empty"), view.totals.series ? "No series matches." : "Waiting for the first reading.");
  $("#pages").hidden = view.found === rows.size;
  write($("#range"), `${grouped(view.first + 1)}–${grouped(last)} of ${grouped(view.found)}`);
  $("#previous").disabled = view.page === 0;
  $("#next").disabled = last === view.found;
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
  fill($("#detail"), series);
  write($("#summary"), series.summary.join("\n"));
  $("#zoom").hidden = !series.chart.crossing;
  drawChart($("#chart"), series.chart);
  write($("#legend .band"), `${Number((100 * series.level).toFixed(4))}% prediction band`);
  for (const key of $("#legend").children) key.hidden = !$(`#chart .${key.className}`);
  showFigures($("#counts"), series.counts, [["R²", series.r2], ["scatter", series.scatter]]);
}

function showHeader() {
  showFigures($("#totals"), view.totals);
  for (const [kind, words] of [["past", "past the threshold"], ["stale", "stale"]]) {
    $(`#${kind}`).hidden = !view[kind];
    write($(`#${kind}`), `${grouped(view[kind])} ${words}`);
  }
}

function showLink(trouble) {
  const since = shownAt ? ` These figures are from ${shownAt.toLocaleTimeString("en-GB")}.` : "";
  write($("#lost"), trouble ? trouble + since : "");
  $("#lost").hidden = !trouble;
  document.body.classList.toggle("lost", Boolean(trouble));
  document.title = trouble ? "streamfit (offline)" : "streamfit";
  write($("#link"), trouble ? "offline" : "live");
  $("#link").className = `pill ${trouble ? "alarm" : "good"}`;
}

// The next request waits for this one, so a slow browser asks less often and nothing piles up.
async function refresh() {
  clearTimeout(timer);
  asking?.abort();
  const mine = asking = new AbortController();
  setTimeout(() => mine.abort(), PATIENCE_MS);
  let answer, trouble = "Connection lost; trying again.";
  try {
    const headers = token ? { Authorization: `Bearer ${token}` } : {};
    const response = await fetch(`api/view?${new URLSearchParams(query)}`, { headers, signal: mine.signal });
    if (response.ok) answer = await response.json();
    if (response.status === 401) trouble = "The token is no longer accepted; open the address that streamfit printed.";
  } catch {
    // The banner says so.
  }
  if (mine !== asking) return;
  if (!document.hidden) timer = setTimeout(refresh, PAUSE_MS);
  if (!answer) return showLink(trouble);
  [view, shownAt, query.page] = [answer, new Date(), answer.page];
  showLink();
  showHeader();
  showTable();
  showDetail();
}

function change(parts) {
  Object.assign(query, parts);
  return refresh();
}

async function turnPage(by) {
  await change({ page: Math.max(0, query.page + by) });
  $("#search").scrollIntoView({ block: "nearest" });
}

for (const button of document.querySelectorAll("[data-sort]")) {
  const { sort } = button.dataset;
  button.onclick = () => change({ sort: query.sort === sort && sort !== "urgency" ? `-${sort}` : sort, page: 0 });
}
$("#search").oninput = ({ target }) => change({ search: target.value, page: 0 });
$("#ahead").onchange = ({ target }) => change({ ahead: target.checked });
$("#previous").onclick = () => turnPage(-1);
$("#next").onclick = () => turnPage(1);
document.onvisibilitychange = refresh;
window.onresize = showDetail;
refresh();
