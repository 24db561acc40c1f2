//! Lists the commands in `probegate --help` by the task that they serve. clap has only one list.

use clap::Command;

struct Task {
    title: &'static str,
    commands: &'static [&'static str],
}

const TASKS: [Task; 6] = [
    Task { title: "Write and run a suite", commands: &["init", "plan", "run", "suggest"] },
    Task { title: "Fix a red run", commands: &["repro", "shell", "replay", "bundle"] },
    Task { title: "Look at kernels", commands: &["profile", "trace", "kernels"] },
    Task { title: "Find a regression", commands: &["compare", "history", "bisect"] },
    Task { title: "Set up runners and CI", commands: &["doctor", "merge", "clean", "pack"] },
    Task { title: "Set up your editor and shell", commands: &["schema", "completions"] },
];

pub fn with_grouped_commands(cli: Command) -> Command {
    let header = *cli.get_styles().get_header();
    let literal = *cli.get_styles().get_literal();
    let mut template = String::from("{about-with-newline}\n{usage-heading} {usage}\n");
    for task in TASKS {
        template += &format!("\n{header}{}:{header:#}\n", task.title);
        for name in task.commands {
            let about = cli.find_subcommand(name).and_then(Command::get_about);
            let about = about.map(ToString::to_string).unwrap_or_default();
            template += &format!("  {literal}{name:12}{literal:#} {about}\n");
        }
    }
    template += &format!("\n{header}Options:{header:#}\n{{options}}{{after-help}}");
    cli.help_template(template)
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    #[test]
    fn every_command_is_listed_under_one_task() {
        let cli = crate::cli::Cli::command();
        let mut commands: Vec<_> = cli.get_subcommands().map(clap::Command::get_name).collect();
        let mut listed: Vec<_> =
            super::TASKS.iter().flat_map(|task| task.commands).copied().collect();
        commands.sort_unstable();
        listed.sort_unstable();
        assert_eq!(listed, commands);
    }
}
