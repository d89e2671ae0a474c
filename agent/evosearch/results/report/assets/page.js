// Text from users and models enters the page through `append` alone, so it stays text.

const PAGE = 25;
const PARTS = ["news", "candidate", "prompt", "reply", "error", "feedback", "metrics"];
const $ = (selector) => document.querySelector(selector);

function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

function unpack(script) {
  const packed = atob(script.textContent);
  const bytes = new Uint8Array(packed.length);
  for (let n = 0; n < bytes.length; n++) bytes[n] = packed.charCodeAt(n);
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  return new Response(stream).json();
}

const index = await unpack($("#index"));
const chunks = document.querySelectorAll(".chunk");
const rows = index.rows.map(([query, operator, policy, parents, score, fate, tokens], at) => ({
  query, operator, policy, parents, score, fate, tokens, at,
}));
const shown = (score) => (score === null ? "none" : String(Number(score.toPrecision(6))));

async function textsOf(wanted) {
  const numbers = [...new Set(wanted.map((row) => Math.floor(row.at / index.chunk)))];
  const unpacked = new Map(await Promise.all(numbers.map(async (n) => [n, await unpack(chunks[n])])));
  return wanted.map((row) => {
    const texts = unpacked.get(Math.floor(row.at / index.chunk))[row.at % index.chunk];
    return Object.fromEntries(PARTS.map((part, n) => [part, texts[n]]));
  });
}

function badge(fate) {
  const node = element("span", { className: "fate" }, fate);
  node.dataset.fate = fate;
  return node;
}

async function open(query) {
  const row = rows.find((row) => row.query === query);
  const [texts] = await textsOf([row]);
  texts.metrics = Object.entries(texts.metrics).map(([name, v]) => `${name}: ${shown(v)}`).join("\n");
  const parents = row.parents.map((n) => element("button", { onclick: () => open(n) }, n));
  const tokens = row.tokens ? `, ${row.tokens} tokens` : "";
  $("#detail div").replaceChildren(
    element("h2", {}, `Query ${query}: score ${shown(row.score)} `, badge(row.fate)),
    element("p", {}, `${row.operator}, for ${row.policy}${tokens}. `, parents.length ? "Parents: " : "", ...parents),
    ...["error", "candidate", "metrics", "feedback", "prompt", "reply"]
      .filter((part) => texts[part])
      .flatMap((part) => [
        element("h3", {}, part[0].toUpperCase() + part.slice(1)),
        element("pre", {}, texts[part]),
      ]),
  );
  $("#detail").showModal();
}

// Searching and turning pages take time, and only the latest of each may finish.
const filters = $("#filters").elements;
let found = [], first = 0, searches = 0, turns = 0;

async function search() {
  const ticket = ++searches;
  const words = filters.words.value.toLowerCase();
  const parts = filters.part.value ? [filters.part.value] : PARTS.slice(1, -1);
  let matches = rows.filter((row) =>
    ["operator", "fate"].every((key) => [row[key], ""].includes(filters[key].value)),
  );
  if (words) {
    const unread = matches;
    matches = [];
    $("#found").textContent = "Searching…";
    for (let at = 0; at < unread.length; at += 8 * index.chunk) {
      const batch = unread.slice(at, at + 8 * index.chunk);
      const texts = await textsOf(batch);
      if (ticket !== searches) return;
      matches.push(...batch.filter((_, n) => parts.some((p) => texts[n][p]?.toLowerCase().includes(words))));
    }
  }
  if (filters.order.value === "score") {
    const unfinished = (row) => row.score === null || ["partial", "dropped"].includes(row.fate);
    const sign = Number($("#rows").dataset.sign);
    matches.sort((a, b) => unfinished(a) - unfinished(b) || (a.score === null) - (b.score === null) || sign * (b.score - a.score));
  }
  found = matches;
  await turnTo(0);
}

async function turnTo(start) {
  const ticket = ++turns;
  const page = found.slice((first = start), start + PAGE);
  const texts = await textsOf(page);
  if (ticket !== turns) return;
  $("#rows tbody").replaceChildren(
    ...page.map((row, n) =>
      element(
        "tr",
        { tabIndex: 0, onclick: () => open(row.query), onkeydown: (e) => e.key === "Enter" && open(row.query) },
        ...[row.query, shown(row.score), row.operator, badge(row.fate)].map((cell) => element("td", {}, cell)),
        element("td", { className: "news" }, texts[n].news),
      ),
    ),
  );
  const [from, to, total] = [start + 1, start + page.length, found.length].map((n) => n.toLocaleString("en"));
  $("#found").textContent = page.length ? `${from}–${to} of ${total}` : "None found";
  $("#earlier").disabled = start === 0;
  $("#later").disabled = start + PAGE >= found.length;
}

for (const key of ["operator", "fate"]) {
  const values = [...new Set(rows.map((row) => row[key]))].sort();
  filters[key].append(...values.map((value) => new Option(value, value)));
}
$("#filters").oninput = search;
$("#filters").onsubmit = (event) => event.preventDefault();
$("#earlier").onclick = () => turnTo(Math.max(first - PAGE, 0));
$("#later").onclick = () => first + PAGE < found.length && turnTo(first + PAGE);
$("#detail").onclick = (event) => event.target === $("#detail") && $("#detail").close();
for (const button of document.querySelectorAll("#waste button")) {
  button.onclick = () => {
    filters.fate.value = button.dataset.fate;
    search();
  };
}
await search();

for (const [id, { data, layout }] of Object.entries(JSON.parse($("#figures").textContent))) {
  const chart = await Plotly.newPlot(id, data, layout, { responsive: true, displayModeBar: false });
  chart.on("plotly_click", ({ points: [point] }) => point.customdata !== undefined && open(point.customdata));
}
