// Text reaches the page only as text nodes, never as markup.
"use strict";
const { groups, episodes, skills, chunk } = JSON.parse(document.getElementById("index").textContent);
const packed = document.querySelectorAll("script.chunk");
const unpacked = [];
const PAGE = 100;

function make(tag, className, ...children) {
  const element = Object.assign(document.createElement(tag), { className });
  element.append(...children);
  return element;
}

async function unpack(base64) {
  const text = atob(base64), bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

// An episode's story and its edits, each a list of [kind, title, text].
async function load(number) {
  const part = Math.floor(number / chunk);
  return (await (unpacked[part] ??= unpack(packed[part].textContent)))[number % chunk];
}

function block([kind, title, text]) {
  const line = (text) => make("span", { "+": "up", "-": "down" }[text[0]] ?? "", text + "\n");
  const body = kind === "diff" ? text.split("\n").map(line) : [text];
  return make("div", `block ${kind}`, make("h4", "", title), make("pre", "", ...body));
}

const outcome = (number) => ({ true: "success", false: "failure", null: "missing" })[episodes[number][2]];
const badge = (text) => make("span", `badge ${text}`, text);
const place = (number) => `${groups[episodes[number][0]]} · ${episodes[number][1]}`;

// A list that can be searched, beside a reader. Returns the function that opens an item.
function browser(id, items, { row, read, keep, text }) {
  const root = document.getElementById(id);
  const [search, list, reader, count] = ["input", ".list", ".reader", "output"].map((s) => root.querySelector(s));
  let searches = 0, opened;

  async function open(item) {
    opened = item;
    for (const button of list.children) button.classList.toggle("open", button.item === item);
    const content = await read(item);
    if (opened !== item) return;
    reader.replaceChildren(...content);
    reader.scrollTop = 0;
  }

  function extend(found) {
    const button = (item) => Object.assign(make("button", "", ...row(item)), { item, onclick: () => open(item) });
    list.append(...found.slice(0, PAGE).map(button));
    if (found.length <= PAGE) return;
    const more = make("button", "more", "Show more");
    more.onclick = () => (more.remove(), extend(found.slice(PAGE)));
    list.append(more);
  }

  async function filter() {
    const mine = ++searches, query = search.value.trim().toLowerCase(), found = [];
    const chosen = (name) => root.querySelector(`.${name}`).value;
    count.textContent = "searching…";
    for (const item of items.filter((item) => keep(item, chosen))) {
      if (!query || (await text(item)).toLowerCase().includes(query)) found.push(item);
      if (mine !== searches) return;
    }
    list.replaceChildren();
    reader.replaceChildren();
    extend(found);
    if (found.length) await open(found[0]);
    if (mine === searches) count.textContent = `${found.length} of ${items.length}`;
  }

  root.querySelector(".tools").addEventListener("input", filter);
  filter();
  return open;
}

const openEpisode = browser("episodes", [...episodes.keys()], {
  row: (n) => [make("small", "", badge(outcome(n)), place(n)), make("span", "", episodes[n][3])],
  read: async (n) => [make("h3", "", badge(outcome(n)), place(n)), ...(await load(n)).flat().map(block)],
  keep: (n, chosen) =>
    ["", String(episodes[n][0])].includes(chosen("group")) && ["", outcome(n)].includes(chosen("outcome")),
  text: async (n) => (await load(n)).flat().map(([, title, text]) => `${title}\n${text}`).join("\n"),
});

async function revision([number, edit]) {
  const link = Object.assign(make("a", "cause", episodes[number][3]), { href: "#episodes" });
  link.onclick = () => void openEpisode(number);
  const element = block((await load(number))[1][edit]);
  element.firstChild.after(make("p", "", badge(outcome(number)), `${episodes[number][1]}: `, link));
  return element;
}

browser("skills", skills.sort((a, b) => b.edits.length - a.edits.length || b.uses - a.uses), {
  row: (skill) => [
    make("small", "", `${groups[skill.group]} · ${skill.where} · edits ${skill.edits.length} · uses ${skill.uses}`),
    make(skill.deleted ? "s" : "span", "", `${skill.name}: ${skill.about}`),
  ],
  read: async (skill) => [
    make("h3", "", skill.name),
    make("p", "note", `Tasks that recalled it: ${skill.uses}. Of those, succeeded: ${skill.wins}.`),
    ...(await Promise.all(skill.edits.map(revision))),
  ],
  keep: (skill, chosen) => ["", String(skill.group)].includes(chosen("group")),
  text: (skill) => `${skill.name}\n${skill.about}`,
});
