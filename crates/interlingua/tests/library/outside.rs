//! A new crate outside the workspace builds the documented example and `examples/`, and runs them.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use interlingua_sim::Simulator;
use tempfile::TempDir;

const LIBRARY: &str = env!("CARGO_MANIFEST_DIR");

/// Each program, and something that it prints.
const PROGRAMS: [(&str, &str); 6] = [
    ("readme", "simulated answer"),
    ("calls", "Sleet in simulated"),
    ("resume", "dropped reasoning_dropped at turns[1].blocks[0]"),
    ("run", "The answer is from anthropic/claude-sonnet-5-5"),
    ("stream", "google/gemini-3.8-flash answered, for Some(0.0"),
    ("typed", " is owed "),
];

/// The first Rust block of the README, or else of the library's page.
fn documented_example() -> String {
    let block = |page: &str| {
        let text = fs::read_to_string(Path::new(LIBRARY).join("../..").join(page)).ok()?;
        Some(text.split_once("```rust\n")?.1.split_once("```")?.0.to_owned())
    };
    block("README.md").or_else(|| block("docs/library.md")).unwrap()
}

/// Builds in the workspace's target folder and from its lock file, to reuse what has been compiled.
fn build() -> PathBuf {
    let scratch = Path::new(env!("CARGO_TARGET_TMPDIR"));
    let (folder, target) = (scratch.join("outside"), scratch.parent().unwrap());
    let _ = fs::remove_dir_all(&folder);
    fs::create_dir_all(folder.join("examples")).unwrap();
    let mut manifest = format!(
        r#"workspace = {{}}
        package = {{ name = "outside", edition = "2024" }}
        profile.dev.debug = false
        [dependencies]
        interlingua.path = '{LIBRARY}'
        schemars = "1"
        serde = {{ version = "1", features = ["derive"] }}
        serde_json = "1"
        tokio = {{ version = "1", features = ["macros", "rt-multi-thread"] }}"#
    );
    fs::copy(Path::new(LIBRARY).join("../../Cargo.lock"), folder.join("Cargo.lock")).unwrap();
    fs::write(folder.join("examples/outside-readme.rs"), documented_example()).unwrap();
    for example in fs::read_dir(Path::new(LIBRARY).join("examples")).unwrap() {
        let example = example.unwrap().path();
        let name = example.file_stem().unwrap().to_str().unwrap();
        assert!(PROGRAMS.iter().any(|(known, _)| *known == name), "add `{name}` to PROGRAMS");
        manifest += &format!("\n[[example]]\nname = 'outside-{name}'\npath = '{}'", example.display());
    }
    fs::write(folder.join("Cargo.toml"), manifest).unwrap();
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["build", "--offline", "--quiet", "--examples", "--target-dir"]).arg(target);
    let output = cargo.current_dir(folder).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    target.join("debug/examples")
}

#[test]
#[ignore = "it compiles the library again; scripts/test runs it"]
fn the_examples_build_in_a_new_crate_and_run_without_leaving_a_file() {
    let (programs, sim) = (build(), Simulator::start_blocking().unwrap());
    let (home, elsewhere) = (TempDir::new().unwrap(), TempDir::new().unwrap());
    let providers = ["openai", "anthropic", "google"]
        .map(|name| format!("providers.{name}.base_url = '{}'\n", sim.url()));
    let config = elsewhere.path().join("interlingua.toml");
    fs::write(&config, providers.concat()).unwrap();
    for (name, expected) in PROGRAMS {
        let mut program = Command::new(programs.join(format!("outside-{name}")));
        program.env_clear().env("HOME", home.path()).env("INTERLINGUA_CONFIG", &config).current_dir(&home);
        program.envs(["OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GEMINI_API_KEY"].map(|key| (key, "dummy")));
        let output = program.output().unwrap();
        let printed = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert!(output.status.success() && printed.contains(expected), "{name}: {printed}");
    }
    assert_eq!(sim.totals(None).rejected, 0);
    assert_eq!(fs::read_dir(&home).unwrap().count(), 0);
}
