// Conversion between a rule of the API and the state of its form.

import { buildParameters, listParameterRows } from "../setup/fields.js";
import { splitList } from "../shared/list-fields.js";
import {
  buildExpression,
  createCondition,
  formatLimit,
  parseCondition,
  parseLimit,
} from "./conditions.js";

export const RULE_LABELS = {
  title: "Title",
  when: "Condition",
  for: "For at least",
  within: "In total within",
  clearAt: "Clears at",
  cooldown: "Repeat the alert after",
  roomTags: "Rooms with these tags",
  sensorTags: "Only sensors with these tags",
};

export const getRulePath = (ruleId) => `site/rules/${encodeURIComponent(ruleId)}`;
export const getRuleUrl = (ruleId) => `#/rules/edit/${encodeURIComponent(ruleId)}`;

const normalizeDuration = (text) =>
  text.trim().replace(/(\d),(\d\d?)(?!\d)/g, "$1.$2") || undefined;

/** Returns the form state of `rule`, which may omit fields that have defaults. */
export const buildDraft = (rule) => ({
  title: rule.title ?? rule.id ?? "",
  description: rule.description ?? "",
  conditions: rule.when?.map(parseCondition) ?? [createCondition()],
  duration: rule.for ?? "",
  within: rule.within ?? "",
  clearAt: formatLimit(rule.clearAt),
  rooms: rule.rooms ?? [],
  roomTags: rule.roomTags?.join(", ") ?? "",
  sensorTags: rule.sensorTags?.join(", ") ?? "",
  parameters: listParameterRows(rule.parameters),
  severity: rule.severity ?? "",
  scope: rule.scope ?? "",
  cooldown: rule.cooldown ?? "1h",
  schedules: rule.schedules ?? [],
  isActive: rule.isActive ?? true,
});

/** Returns `baseRule` with the fields of `draft`. Throws if a field cannot be parsed. */
export const buildRule = (baseRule, draft) => ({
  ...baseRule,
  title: draft.title.trim() || "Untitled",
  description: draft.description.trim() || null,
  when: draft.conditions.map(buildExpression),
  for: normalizeDuration(draft.duration),
  within: normalizeDuration(draft.within),
  clearAt: parseLimit(draft.clearAt),
  rooms: draft.rooms,
  roomTags: splitList(draft.roomTags),
  sensorTags: splitList(draft.sensorTags),
  parameters: buildParameters(draft.parameters),
  severity: draft.severity || null,
  scope: draft.scope || null,
  cooldown: normalizeDuration(draft.cooldown),
  schedules: draft.schedules,
  isActive: draft.isActive,
});
