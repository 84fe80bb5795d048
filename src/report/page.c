// A report as one web page, with no scripts and nothing to fetch.
#include "report/svg.h"

static const char STYLE[] =
    ":root { color-scheme: light dark; --page: #fff; --panel: #f4f5f7; --ink: #1c2128;\n"
    "  --faint: #59636e; --rule: #d3d8de; --mark: #1c4fd6; --bad: #f0685f; --tint: 80%; }\n"
    "@media (prefers-color-scheme: dark) { :root { --page: #12161c; --panel: #1b212a;\n"
    "  --ink: #e4e9ef; --faint: #9ba6b2; --rule: #39424e; --mark: #8fb4ff; --bad: #c8413a;\n"
    "  --tint: 32%; } }\n"
    "body { margin: 0 auto; padding: 24px 20px 60px; max-width: 860px; background: var(--page);\n"
    "  color: var(--ink); font: 15px/1.5 system-ui, sans-serif; overflow-wrap: anywhere; }\n"
    "h1 { font-size: 22px; } h3 { font-size: 15px; margin: 26px 0 8px; }\n"
    "h2 { font-size: 18px; margin-top: 36px; padding-top: 14px; border-top: 1px solid var(--rule); "
    "}\n"
    "dl { display: grid; grid-template-columns: 8.5em 1fr; gap: 2px 12px; margin: 2px 0; }\n"
    "dt, th, figcaption { color: var(--faint); font-weight: normal; } dd { margin: 0; grid-column: "
    "2; }\n"
    ".sheet, pre, figure { overflow-x: auto; } table { border-collapse: collapse; width: 100%; }\n"
    "th, td { text-align: left; padding: 3px 16px 3px 0; border-bottom: 1px solid var(--rule);\n"
    "  overflow-wrap: normal; }\n"
    "pre { background: var(--panel); padding: 12px; border-radius: 6px; white-space: pre-wrap; }\n"
    "pre, .code { font: 12.5px/1.45 ui-monospace, monospace; }\n"
    "figure { margin: 18px 0; } figcaption { font-size: 13px; }\n"
    "svg { display: block; max-width: 100%; min-width: 600px; margin-bottom: 4px; }\n"
    "text { fill: var(--ink); font-size: 12px; dominant-baseline: central; }\n"
    ".heading { font-weight: 600; font-size: 13px; } .small { font-size: 10px; }\n"
    ".middle { text-anchor: middle; } .end { text-anchor: end; } .inverse { fill: var(--page); }\n"
    ".frame { fill: var(--panel); stroke: var(--rule); } .rule { stroke: var(--rule); }\n"
    ".wire { stroke: var(--faint); opacity: .55; } .roof { stroke: var(--ink); stroke-width: 2; }\n"
    ".flow { fill: none; stroke: var(--mark); stroke-width: 1.5; opacity: .6; }\n"
    ".verdict { background: var(--panel); padding: 12px; border-left: 4px solid var(--mark); }\n"
    "tr.bad, dd.bad { background: color-mix(in srgb, var(--bad) 22%, transparent); }\n"
    "tr.bad td:first-child::before, dd.bad::before { content: '! '; font-weight: 700; }\n"
    "@media (max-width: 520px) { dl { display: block; } dd { margin: 0 0 4px 12px; }\n"
    "  th, td { white-space: nowrap; } }\n"
    ".mark { fill: var(--mark); } .bad { fill: var(--bad); } .cell { stroke: var(--page); }\n";

static void print_head(const Report *report, Text *out) {
  // None is red, which is kept for what is wrong.
  static const int hues[COLOUR_COUNT] = {215, 45, 150, 275, 185, 75, 245, 315};
  text_printf(out,
              "<!DOCTYPE html>\n<html lang=\"en\">\n<head>\n<meta charset=\"utf-8\">\n"
              "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
              "<title>%s</title>\n<style>\n%s",
              html_escaped(out->arena, wording_title(report->explanations.items[0])), STYLE);
  for (int i = 0; i < COLOUR_COUNT; i++)
    text_printf(out, ".c%d { fill: hsl(%d 60%% var(--tint)); }\n", i, hues[i]);
  text_add(out, "</style>\n</head>\n<body>\n");
}

static void print_element(Text *out, const char *tag, const char *text) {
  text_printf(out, "<%s>%s</%s>\n", tag, html_escaped(out->arena, text), tag);
}

static const char *mark(bool is_bad) { return is_bad ? " class=\"bad\"" : ""; }

static void print_findings(Text *out, Findings findings) {
  text_add(out, "<dl>\n");
  for (int i = 0; i < findings.count; i++) {
    if (*findings.items[i].label) print_element(out, "dt", findings.items[i].label);
    text_printf(out, "<dd%s>%s</dd>\n", mark(findings.items[i].is_bad),
                html_escaped(out->arena, findings.items[i].text));
  }
  text_add(out, "</dl>\n");
}

static void print_sheet(Text *out, const char *title, Sheet sheet) {
  if (!sheet.count) return;
  print_element(out, "h3", title);
  text_add(out, "<div class=\"sheet\"><table>\n");
  for (int row = 0; row < sheet.count; row++) {
    text_printf(out, "<tr%s>\n", mark(sheet.items[row].is_bad));
    for (int i = 0; i < MAX_COLUMNS && sheet.items[row].cells[i]; i++)
      print_element(out, row ? "td" : "th", sheet.items[row].cells[i]);
    text_add(out, "</tr>\n");
  }
  text_add(out, "</table></div>\n");
}

static void print_launch(const Explanation *explanation, const KernelFigures *figures, Text *out) {
  print_element(out, "h2", wording_launch_title(explanation, figures));
  print_findings(out, wording_decisions(explanation, figures));
  print_findings(out, wording_resources(explanation, figures));
  print_sheet(out, "Who computes what", wording_mapping(explanation, figures));
  picture_tiles(explanation, figures, out);
  print_sheet(out, "Memory", wording_traffic(explanation, figures));
  for (int i = 0; i < figures->traffic.count; i++) picture_request(figures->traffic.items[i], out);
  print_findings(out, wording_footnotes(explanation, figures));
}

static void print_explanation(const Report *report, const Explanation *explanation, Text *out) {
  print_element(out, "h1", wording_title(explanation));
  if (report->sweep.count) {
    picture_sweep(report, out);
    print_element(out, "h2", "The fastest schedule");
  } else {
    text_add(out, "<div class=\"verdict\">\n");
    print_findings(out, wording_verdict(explanation));
    text_add(out, "</div>\n");
  }
  print_sheet(out, "Launches by time", wording_launches(explanation));
  if (explanation->by_time.count > 1) picture_dataflow(explanation, out);
  print_element(out, "h3", "The whole kernel");
  print_findings(out, wording_overview(explanation));
  print_element(out, "pre", wording_schedule(explanation, "\n"));
  picture_roofline(explanation, out);
  for (int i = 0; i < explanation->module->kernels.count; i++)
    if (explanation->kernels[i].launches) print_launch(explanation, &explanation->kernels[i], out);
  Text cuda = {.arena = out->arena};
  cuda_print_kernels(explanation->module, &cuda);
  print_element(out, "h2", "The generated code");
  print_element(out, "pre", text_string(&cuda));
}

void report_print_page(const Report *report, Text *out) {
  print_head(report, out);
  for (int i = 0; i < report->explanations.count; i++)
    print_explanation(report, report->explanations.items[i], out);
  text_add(out, "</body>\n</html>\n");
}
