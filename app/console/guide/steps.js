// The steps of the first-run guide. A step's progress is derived from the site, never stored.
import { Receivers } from "../notifications/receivers.js";
import { hasPassedTest } from "../notifications/test-results.js";
import { Coverage } from "../rules/coverage.js";
import { RuleTemplates } from "../rules/list.js";
import { needsRoom, Sensors } from "../sensors/list.js";
import { Brokers } from "../setup/brokers.js";
import { Inputs } from "../setup/inputs.js";
import { TimeZone } from "../setup/settings.js";
import { count } from "../shared/format.js";
import { html } from "../shared/html.js";

const hasPlacedSensor = (sensors) => sensors.some((sensor) => sensor.roomId);

/** `getProgress(site)` returns `[isDone, summary]`. */
export const STEPS = [
  {
    title: "Connect a broker",
    getProgress({ brokers }) {
      const connectedCount = brokers.filter((broker) => broker.state === "connected").length;
      if (!brokers.length) return [false, "No broker yet"];
      return [connectedCount > 0, `${connectedCount} of ${brokers.length} connected`];
    },
    renderBody: () => html`
      <p>Sensors reach sitewatch through the MQTT broker that your network server or hub publishes to.</p>
      <${Brokers} /><${Inputs} />
    `,
  },
  {
    title: "See sensors arrive",
    getProgress({ sensors }) {
      const heardCount = sensors.filter((sensor) => sensor.registeredAt).length;
      return [heardCount > 0, `${count(heardCount, "sensor")} heard`];
    },
    renderBody: () => html`
      <p>
        A sensor appears with its next message, which can take some minutes. If one of its values is missing, open it
        and map the key.
      </p>
      <${Sensors} />
    `,
  },
  {
    title: "Place them",
    getProgress({ sensors }) {
      const unplacedCount = sensors.filter(needsRoom).length;
      if (unplacedCount) return [false, `${unplacedCount} without a room`];
      return hasPlacedSensor(sensors) ? [true, "Each has a room"] : [false, "None to place yet"];
    },
    renderBody: () => html`
      <p>
        Rules watch only sensors that are in a room. Assign one, select several, or <a href="#/setup/sheet">import a
        sheet</a>. Give a sensor in a freezer the tag “freezer”.
      </p>
      <${Sensors} />
    `,
  },
  {
    title: "Choose rules",
    getProgress({ sensors, coverage: { unwatchedRoomIds } }) {
      if (unwatchedRoomIds.length)
        return [false, `${count(unwatchedRoomIds.length, "room")} not watched`];
      return hasPlacedSensor(sensors)
        ? [true, "Every room is watched"]
        : [false, "Nothing to watch yet"];
    },
    renderBody: ({ settings }) => html`
      <p>Add the rules that you need. You can change them, or write your own, under <a href="#/setup/rules">Rules</a>.</p>
      <${TimeZone} settings=${settings} /><${RuleTemplates} /><${Coverage} />
    `,
  },
  {
    title: "Get a test message",
    getProgress({ notifications: { receivers } }) {
      if (receivers.some((receiver) => receiver.up === false))
        return [false, "A receiver is failing"];
      if (!receivers.length) return [false, "Nobody is told yet"];
      return receivers.some(hasPassedTest)
        ? [true, count(receivers.length, "receiver")]
        : [false, "No test sent from this browser yet"];
    },
    renderBody: () => html`
      <p>
        Add who is told of alarms, choose <strong>Send a test</strong>, and check that it
        arrives. <a href="#/notifications/routes">Routes</a> decide who gets which alarm.
      </p>
      <${Receivers} />
    `,
  },
];
