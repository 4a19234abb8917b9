//! Draws what each way of enforcing adds to a request, as SVG.

use preclear_testkit::tools::root;

const FILE: &str = "docs/reference/admission-cost.svg";
const TITLE: &str = "Time added to the creation of a Pod, on Kubernetes 1.34";
const WIDTH: usize = 720;
const LABELS: usize = 310;
const LONGEST_BAR: f64 = 350.0;
const ROW: usize = 28;
const TOP: usize = 44;

/// Takes each bar's label, and its time as a ratio to no policy.
pub(super) fn draw(bars: &mut [(&str, f64)]) {
    bars.sort_by(|a, b| a.1.total_cmp(&b.1));
    let most = bars.last().unwrap().1 - 1.0;
    let height = TOP + ROW * bars.len() + 10;

    let mut svg = format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" font-family="sans-serif" font-size="14" role="img">
<title>{TITLE}</title>
<rect width="100%" height="100%" fill="#fff"/>
<text x="12" y="26" font-weight="bold">{TITLE}</text>
"##
    );
    for (position, (label, ratio)) in bars.iter().enumerate() {
        let top = TOP + ROW * position;
        let baseline = top + 15;
        let length = (LONGEST_BAR * (ratio - 1.0) / most).max(0.0) as usize;
        let colour = if label.starts_with("Preclear") {
            "#1f6feb"
        } else {
            "#8c959f"
        };
        let (label_end, value_start) = (LABELS - 8, LABELS + length + 6);
        let percent = 100.0 * (ratio - 1.0);
        svg += &format!(
            r#"<text x="{label_end}" y="{baseline}" text-anchor="end">{label}</text>
<rect x="{LABELS}" y="{top}" width="{length}" height="20" fill="{colour}"/>
<text x="{value_start}" y="{baseline}">{percent:+.0}%</text>
"#
        );
    }
    std::fs::write(root().join(FILE), svg + "</svg>\n").unwrap();
}
