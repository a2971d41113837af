// The lanes and the pause of everything, which the board and Team both show.

import { control } from "../actions.js";
import { get, Resource } from "../api.js";
import { seconds } from "../display.js";
import { h } from "../dom.js";
import { t } from "../i18n.js";

const LONGEST_WAIT_S = 3600;

/** The server sends no event when a park ends, so the lanes are read again at that time. */
export function watchedLanes() {
  let timer;
  const lanes = new Resource(async () => {
    const answer = await get("lanes");
    const ends = answer.lanes.filter(isParked).flatMap((lane) => lane.parking.until ?? []);
    const wait = Math.min(...ends.map((end) => -seconds(end)), LONGEST_WAIT_S);
    clearTimeout(timer);
    if (ends.length) timer = setTimeout(() => lanes.refresh(), Math.max(wait, 1) * 1000);
    return answer;
  });
  return lanes;
}

export const isParked = (lane) => lane.health === "parked";

export const whyParked = ({ name, parking }) =>
  t(`situation.parked.${parking.fault}`, { lane: name });

export const pauseSwitch = (isPaused) =>
  isPaused
    ? control(null, { name: "resume_all", label: { code: "action.resume_all" } }, "primary")
    : control(null, { name: "pause_all", label: { code: "button.pause_all" } });

export const parkSwitch = (lane) =>
  isParked(lane)
    ? control(null, { name: "unpark", target: lane.name, label: { code: "action.unpark" } })
    : control(null, { name: "park", target: lane.name, label: { code: "button.park" } });

/** The pause of everything and each parked lane, as they hold up every run. */
export function globalNotices({ paused, lanes }) {
  const row = (key, title, text, button) =>
    h("article.situation.urgent", { key }, h(".text", h("strong", title), h("p", text)), button);
  function parked(lane) {
    const at = lane.parking.until;
    const text = at ? t("board.parked_until", { at }) : t("board.parked");
    return row(lane.name, whyParked(lane), text, parkSwitch(lane));
  }
  const rows = lanes.filter(isParked).map(parked);
  if (paused)
    rows.unshift(row("", t("situation.paused_all"), t("board.paused"), pauseSwitch(true)));
  return rows.length > 0 && h("section.needs", { "aria-label": t("board.held_up") }, rows);
}
