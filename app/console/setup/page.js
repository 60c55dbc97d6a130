// Setting a site up, in the order of its tabs.
import { Guide } from "../guide/page.js";
import { Coverage } from "../rules/coverage.js";
import { Rules, RuleTemplates } from "../rules/list.js";
import { Sensors } from "../sensors/list.js";
import { html } from "../shared/html.js";
import { TabbedPage } from "../shared/tabs.js";
import { Brokers } from "./brokers.js";
import { Factories } from "./factories.js";
import { Inputs } from "./inputs.js";
import { Profiles } from "./profiles.js";
import { Ranges } from "./ranges.js";
import { Rooms } from "./rooms.js";
import { Settings } from "./settings.js";
import { Sheet } from "./sheet.js";

const TABS = {
  guide: ["Guide", Guide],
  brokers: ["Brokers", Brokers],
  inputs: ["Inputs", () => html`<${Inputs} /><${Profiles} />`],
  sensors: ["Sensors", Sensors],
  rooms: ["Rooms", Rooms],
  sheet: ["Sheet", Sheet],
  rules: ["Rules", () => html`<${Rules} /><${Coverage} /><${RuleTemplates} />`],
  ranges: ["Ranges", Ranges],
  factories: ["Factories", Factories],
  settings: ["Time zone", Settings],
};

export const SetupPage = ({ tab }) =>
  html`<${TabbedPage} title="Set-up" basePath="setup" tabs=${TABS} tab=${tab} />`;
