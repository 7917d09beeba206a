// Where the user is. The URL holds all of it, so Reload, Back and links keep it:
// #keys?prefix=app/&after=app/m&key=app/z has one `after` for each page turned.

import { decodeName, encodeName } from "./names.js";

export function here() {
  const [view, query = ""] = location.hash.slice(1).split(/\?(.*)/s);
  const pairs = query.split("&").map((pair) => pair.split(/=(.*)/s));
  const all = (wanted) => pairs.filter(([name]) => name === wanted).map(([, value = ""]) => decodeName(value));
  return { view, prefix: all("prefix")[0], flat: all("flat").length > 0, after: all("after"), key: all("key")[0], create: all("new").length > 0 };
}

// link returns the URL of a place that differs from this one by the changes.
export function link(changes) {
  const { view, prefix, flat, after, key, create } = { ...here(), ...changes };
  const pair = (name, value) => value !== undefined && `${name}=${encodeName(value).replaceAll("%2F", "/")}`;
  const query = [pair("prefix", prefix), flat && "flat", ...after.map((name) => pair("after", name)), pair("key", key), create && "new"].filter(Boolean);
  return `#${view}${query.length ? "?" : ""}${query.join("&")}`;
}

const arrive = () => dispatchEvent(new PopStateEvent("popstate"));

// go adds a step for Back to undo.
export function go(url) {
  history.pushState({ stepped: true }, "", url);
  arrive();
}

// correct adds none.
export function correct(url) {
  history.replaceState(history.state, "", url);
  arrive();
}

// retreat undoes the step that led here. If the user came by a link, it goes to the URL.
export const retreat = (url) => (history.state?.stepped ? history.back() : correct(url));
