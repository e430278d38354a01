// Light or dark: the system's, until the reader chooses.

import { $ } from "./dom.js";

const KEY = "folkmoot-theme";
const { style } = document.documentElement;

style.colorScheme = localStorage.getItem(KEY) ?? "";

$("#theme").onclick = () => {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const chosen = (style.colorScheme || system) === "dark" ? "light" : "dark";
  style.colorScheme = chosen === system ? "" : chosen;
  localStorage.setItem(KEY, style.colorScheme);
};
