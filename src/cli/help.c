#include "cli/help.h"

#include <string.h>

#include "base/text.h"
#include "cli/options.h"
#include "compile/compile.h"

enum { SCREEN_WIDTH = 80, HELP_COLUMN = 34 };

#define FOR_EACH_OPTION(option)                                                                              \
  for (const Option *option = option_at(0); option; option = option_after(option))

static const Option *option_after(const Option *option) {
  return option_at((size_t)(option - option_at(0)) + 1);
}

static void append_described(Text *text, const Option *option) {
  Text usage = {.cx = text->cx};
  text_append(&usage, "  ");
  if (option->letter) text_printf(&usage, "-%c, ", option->letter);
  text_printf(&usage, "--%s", option->name);
  if (option->value_name)
    text_printf(&usage, option_has_optional_value(option) ? " [%s]" : " %s", option->value_name);
  bool fits = usage.length + 2 <= HELP_COLUMN;
  text_printf(text, "%s%s%*s%s\n", text_string(&usage), fits ? "" : "\n",
              HELP_COLUMN - (fits ? (int)usage.length : 0), "", option->help);
}

static void append_other_names(Text *text) {
  size_t line_start = text->length;
  text_append(text, "More, described by --help-all:");
  FOR_EACH_OPTION(option) {
    if (option->traits & IS_COMMON || option->offset == offsetof(Options, help_all)) continue;
    if (text->length - line_start + strlen(option->name) + 3 > SCREEN_WIDTH) {
      line_start = text->length + 1;
      text_append(text, "\n ");
    }
    text_printf(text, " --%s", option->name);
  }
  text_append(text, "\n");
}

const char *help_text(Context *cx, bool is_full) {
  Text text = {.cx = cx};
  text_append(&text, "Usage: mlxrun GRAPH... [options]\n"
                     "Fuses and evaluates an array graph (JSON, .mlxg text, MLX .mlxfn or ONNX).\n\n");
  FOR_EACH_OPTION(option)
  if (is_full || option->traits & IS_COMMON) append_described(&text, option);
  if (!is_full) append_other_names(&text);
  text_append(&text, "\nExamples:\n"
                     "  mlxrun graph.json -i x=x.npy -o out.safetensors\n"
                     "  mlxrun model.mlxfn -d cuda -i inputs.safetensors --expect outputs.safetensors\n"
                     "  mlxrun layer.mlxg --set B=32 --bench --profile --export-dot layer.svg\n"
                     "Status: 0 done, 1 a check failed, 2 bad options or data, 3 the machine failed.\n");
  return text_string(&text);
}

// The words that complete an option's value, with spaces between them.
static const char *choices_of(Context *cx, const Option *option) {
  Text choices = {.cx = cx};
  if (option->offset == offsetof(Options, disabled_passes)) {
    for (Pass pass = 0; pass < PASS_COUNT; pass++)
      text_printf(&choices, "%s%s", pass ? " " : "", pass_names[pass]);
  } else if (option->offset == offsetof(Options, dump_after)) {
    for (size_t i = 0; pipeline_name(i); i++) text_printf(&choices, "%s%s", i ? " " : "", pipeline_name(i));
  } else if (strchr(option->value_name, '|')) {
    for (const char *rest = option->value_name; rest; rest = strchr(rest, '|')) {
      rest += *rest == '|';
      text_printf(&choices, "%s%.*s", choices.length ? " " : "", (int)strcspn(rest, "[|"), rest);
    }
  }
  return text_string(&choices);
}

static const char *bash_script(Context *cx) {
  Text cases = {.cx = cx}, names = {.cx = cx};
  FOR_EACH_OPTION(option) {
    text_printf(&names, " --%s", option->name);
    if (!option->value_name || option->traits & NAMES_FILE || option_has_optional_value(option)) continue;
    text_append(&cases, "    ");
    if (option->letter) text_printf(&cases, "-%c|", option->letter);
    text_printf(&cases, "--%s) words='%s' ;;\n", option->name, choices_of(cx, option));
  }
  return format_string(cx,
                       "_mlxrun() {\n"
                       "  local current=$2 option=$3 words\n"
                       "  [[ $option == = ]] && option=${COMP_WORDS[COMP_CWORD - 2]}\n"
                       "  case $option in\n%s"
                       "    *) [[ $current == -* ]] || return 0\n"
                       "       words='%s' ;;\n"
                       "  esac\n"
                       "  mapfile -t COMPREPLY < <(compgen -W \"$words\" -- \"$current\")\n"
                       "}\n"
                       "complete -o default -F _mlxrun mlxrun\n",
                       text_string(&cases), text_string(&names));
}

static void append_zsh_spec(Text *text, const Option *option, const char *spelling) {
  text_printf(text, "  '%s%s[%s]", option->kind == TAKES_WORDS ? "*" : "", spelling, option->help);
  if (option->value_name) {
    const char *choices = choices_of(text->cx, option);
    const char *action = *choices                      ? format_string(text->cx, "(%s)", choices)
                         : option->traits & NAMES_FILE ? "_files"
                                                       : " ";
    text_printf(text, "%s%s:%s", option_has_optional_value(option) ? "::" : ":", option->name, action);
  }
  text_append(text, "' \\\n");
}

static const char *zsh_script(Context *cx) {
  Text text = {.cx = cx};
  text_append(&text, "#compdef mlxrun\n_arguments -S \\\n");
  FOR_EACH_OPTION(option) {
    append_zsh_spec(&text, option, format_string(cx, "--%s%s", option->name, option->value_name ? "=" : ""));
    if (option->letter)
      append_zsh_spec(&text, option,
                      format_string(cx, "-%c%s", option->letter, option->value_name ? "+" : ""));
  }
  text_append(&text, "  '*:graph:_files'\n");
  return text_string(&text);
}

const char *completion_script(Context *cx, const char *shell) {
  if (!strcmp(shell, "bash")) return bash_script(cx);
  if (!strcmp(shell, "zsh")) return zsh_script(cx);
  fail(cx, NOWHERE, "--completion takes bash or zsh, not '%s'", shell);
}
