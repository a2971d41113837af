// Messages in the reader's language. kanban/locales has the catalogues, and describes their formats.

async function load(name) {
  const response = await fetch(`locales/${name}.json`);
  return new Map(Object.entries(await response.json()));
}

const [en, zh] = await Promise.all([load("en"), load("zh")]);

export const language = () =>
  localStorage.language ?? (navigator.language.startsWith("zh") ? "zh" : "en");

/** A sentence that names a command or a flag may have another wording for the page. */
function entry(code) {
  const catalogue = language() === "zh" ? zh : en;
  return catalogue.get(`page.${code}`) ?? catalogue.get(code);
}

export function t(code, params = {}) {
  if (entry(code) === undefined) console.warn(`No such message: ${code}`);
  return (entry(code) ?? code).replace(
    /{{|}}|{(\w+)(!r)?(?::([^}]*))?}/g,
    (brace, name, quoted, spec = "") => {
      if (!name) return brace[0];
      return quoted ? `'${params[name]}'` : format(params[name], spec);
    },
  );
}

/** A message from the server. Without one, `text` is all that there is, as in an old run. */
export const say = (message, text = "") => (message ? t(message.code, message.params) : text);

function format(value, spec) {
  if (value?.code) return say(value);
  if (Array.isArray(value)) {
    const code = spec === "sentences" ? "list.between_sentences" : "list.between_items";
    const separator = spec === "lines" ? "\n  " : t(code);
    return value.map((item) => format(item, "")).join(separator);
  }
  if (spec.includes("|")) return `${number(value)} ${spec.split("|")[value === 1 ? 0 : 1]}`;
  if (spec.startsWith("%")) return moment(value);
  return { ",": number, duration, state: stateName, word: statusWord }[spec]?.(value) ?? value;
}

/** A word that the catalogue lacks, such as an adapter's own, stays as it is. */
export const stateName = (state) => entry(`state.${state}`) ?? state;

const statusWord = (status) => entry(`word.${status}`) ?? status;

export const number = (value) => value.toLocaleString(language());

export function duration(seconds) {
  const whole = Math.max(Math.round(seconds), 0);
  const [h, m, s] = [Math.floor(whole / 3600), Math.floor(whole / 60) % 60, whole % 60];
  if (h) return t("unit.hours", { h, m });
  if (m) return t("unit.minutes", { m, s });
  return t("unit.seconds", { s: seconds < 0.95 ? Math.max(seconds, 0).toFixed(1) : s });
}

export function moment(time) {
  const date = new Date(time);
  const isToday = date.toDateString() === new Date().toDateString();
  const day = isToday ? {} : { month: "short", day: "numeric" };
  return date.toLocaleString(language(), { ...day, hour: "numeric", minute: "2-digit" });
}
