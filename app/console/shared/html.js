// All markup goes through this tag. What is put into it becomes a text node, never HTML.
import htm from "htm";
import { h } from "preact";

export const html = htm.bind(h);
