//! Projects whose kernels take as long as a test says, by spoiling a real capture's times.

use super::{Place, Project};

/// Gives the GEMM 100 us times what `$GEMM` prints, and each other kernel 100 us times `$OTHER`.
const SET_TIMES: &str = r#"for file in */*kernel_trace.csv; do
  awk -F, -v OFS=, -v gemm="$(eval "$GEMM")" -v other="${OTHER:-1}" 'NR > 1 {
    $(NF-11) = sprintf("%.0f", $(NF-12) + 100000 * ($0 ~ /Cijk_/ ? gemm : other)) } 1' $file >timed && mv timed $file
done; eval "$THEN""#;

impl Project {
    /// The probe `p` on the targets `t` and `stable`, each with these variables, timed against `stable`.
    pub fn timed(place: Place, own: &str, stable: &str) -> Self {
        let jobs = format!(
            "env: {{ CAPTURE: matmul, GEMM: echo 1, SPOIL: {SET_TIMES:?} }}
probes:
  p:
    run: [sh, -c, 'eval \"$WORK\"']
    region: probe_region
    baseline: {{ target: stable, max_slowdown: 5% }}
    expect: {{ kernels: {{ gemm: {{ match: Cijk_, inside: 1 }} }} }}\n"
        );
        let project = Self::with_target(place, "env: { OWN }", &jobs);
        let suite = project.read("probegate.yaml");
        let target = suite
            .lines()
            .find_map(|line| line.strip_prefix("targets: { t: ")?.strip_suffix(" }"))
            .unwrap();
        let both =
            format!("{}, stable: {}", target.replace("OWN", own), target.replace("OWN", stable));
        project.edit("probegate.yaml", target, &both);
        project
    }
}
