// The browser's own notifications, for a page that is open but not looked at.

import { get, Resource, runPath } from "./api.js";
import { revealed } from "./display.js";
import { redraw } from "./dom.js";
import { say, t } from "./i18n.js";
import { toast } from "./parts.js";
import { runLink } from "./route.js";

const changed = new Set();

export const canAlert = () => "Notification" in window;
export const isAlerting = () =>
  canAlert() && Notification.permission === "granted" && "alertedUntil" in localStorage;

export async function toggleAlerts() {
  if (isAlerting()) delete localStorage.alertedUntil;
  else if ((await Notification.requestPermission()) === "granted")
    localStorage.alertedUntil = Date.now();
  else toast(t("alert.not_allowed"), "bad");
  redraw();
}

// The time of the last alert is in storage, so that neither a reload nor another tab repeats it.
const alerts = new Resource(async () => {
  const ids = [...changed];
  changed.clear();
  const { runs } = await get("runs", { limit: 30 });
  for (const id of ids.filter((id) => !runs.some((run) => run.runId === id)))
    runs.push((await get(`${runPath(id)}/status`)).run);
  const since = Number(localStorage.alertedUntil);
  for (const { runId, label, notice } of runs) {
    const at = Date.parse(notice?.at);
    if (!(at > since && notice.kind !== "phase" && isAlerting())) continue;
    localStorage.alertedUntil = Math.max(at, localStorage.alertedUntil);
    const shown = new Notification(`${t(`alert.${notice.kind}`)}: ${label}`, {
      body: revealed(say(notice.wording, notice.text)),
      tag: `${runId} ${notice.number}`,
    });
    shown.onclick = () => {
      location.hash = runLink(runId);
      focus();
    };
  }
  return true;
});

export function alertOn({ runs, everything }) {
  if (!isAlerting() || !(everything || runs.length)) return;
  runs.forEach((id) => changed.add(id));
  alerts.refresh();
}
