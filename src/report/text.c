// A report as plain text.
#include <string.h>

#include "report/explanation.h"

enum { WIDTH = 100, LABEL_WIDTH = 14, MARGIN = 2 + LABEL_WIDTH + 1 };

// The last space that fits, outside parentheses if that is not much earlier; 0 if there is none.
static int find_break(const char *text, int room) {
  int last = 0, outside = 0;
  for (int at = 0, depth = 0; at <= room; at++) {
    depth += (text[at] == '(') - (text[at] == ')');
    if (text[at] == ' ') last = at;
    if (text[at] == ' ' && depth <= 0) outside = at;
  }
  return outside > room / 2 ? outside : last;
}

static void print_finding(Text *out, const char *label, const char *text) {
  text_printf(out, "  %-*s ", LABEL_WIDTH, label);
  for (int margin = MARGIN; (int)strlen(text) > WIDTH - margin; margin = MARGIN + 2) {
    int length = find_break(text, WIDTH - margin);
    if (!length) break;
    text_printf(out, "%.*s\n%*s", length, text, MARGIN + 2, "");
    text += length + 1;
  }
  text_printf(out, "%s\n", text);
}

static void print_findings(Text *out, Findings findings) {
  for (int i = 0; i < findings.count; i++)
    print_finding(out, findings.items[i].label, findings.items[i].text);
}

static void print_sheet(Text *out, Sheet sheet) {
  size_t widths[MAX_COLUMNS] = {0};
  for (int row = 0; row < sheet.count; row++) {
    const char *const *cells = sheet.items[row].cells;
    for (int i = 0; i < MAX_COLUMNS && cells[i]; i++)
      if (strlen(cells[i]) > widths[i]) widths[i] = strlen(cells[i]);
  }
  if (sheet.count) text_add(out, "\n");
  for (int row = 0; row < sheet.count; row++) {
    const char *const *cells = sheet.items[row].cells;
    for (int i = 0; i < MAX_COLUMNS && cells[i]; i++)
      text_printf(out, "  %-*s", i + 1 < MAX_COLUMNS && cells[i + 1] ? (int)widths[i] : 0,
                  cells[i]);
    text_add(out, "\n");
  }
}

static void print_schedule(const Explanation *explanation, Text *out) {
  const char *label = "schedule";
  for (const char *line = wording_schedule(explanation, "\n"); *line; label = "") {
    size_t length = strcspn(line, "\n");
    print_finding(out, label, text_copy(out->arena, line, length));
    line += length + 1;
  }
}

static void print_explanation(const Explanation *explanation, Text *out) {
  text_printf(out, "%s\n", wording_title(explanation));
  print_findings(out, wording_verdict(explanation));
  print_sheet(out, wording_launches(explanation));
  text_add(out, "\n");
  print_findings(out, wording_overview(explanation));
  print_schedule(explanation, out);
  for (int i = 0; i < explanation->module->kernels.count; i++) {
    const KernelFigures *figures = &explanation->kernels[i];
    if (!figures->launches) continue;
    text_printf(out, "\n%s\n", wording_launch_title(explanation, figures));
    print_findings(out, wording_decisions(explanation, figures));
    print_findings(out, wording_resources(explanation, figures));
    print_sheet(out, wording_mapping(explanation, figures));
    print_sheet(out, wording_traffic(explanation, figures));
    text_add(out, "\n");
    print_findings(out, wording_footnotes(explanation, figures));
  }
}

void report_print_text(const Report *report, Text *out) {
  for (int i = 0; i < report->explanations.count; i++) {
    if (i) text_add(out, "\n\n");
    print_explanation(report->explanations.items[i], out);
  }
}
