//! The end of the report: what to do, in order.

use super::Item;
use super::command::Command;
use crate::checks::rules::files::unchecked::FILES_UNCHECKED;
use crate::checks::{Category, FileDepth, Finding, Group, Options, Outcome};
use crate::duck::Arguments;
use crate::text::counted;
use crate::verify::CATALOG_ROLLED_BACK;

struct Step {
    text: String,
    command: Option<Command>,
}

impl Step {
    fn with_command(text: impl Into<String>, command: Command) -> Self {
        Self {
            text: text.into(),
            command: Some(command),
        }
    }

    fn in_words(text: impl Into<String>) -> Self {
        Self {
            text: text.into(),
            command: None,
        }
    }
}

struct Planner<'a> {
    outcome: &'a Outcome,
    options: &'a Options,
    /// Those of the report's own call.
    arguments: &'a Arguments,
}

pub fn steps(outcome: &Outcome, options: &Options, arguments: &Arguments) -> Vec<Item> {
    let planner = Planner {
        outcome,
        options,
        arguments,
    };
    let mut steps = planner.steps();
    planner.aim(&mut steps);
    let mut items = Vec::new();
    for (position, step) in steps.into_iter().enumerate() {
        items.push(Item::new(&format!("step {}", position + 1), step.text));
        items.extend(step.command.map(Command::into_item));
    }
    items
}

impl Planner<'_> {
    fn steps(&self) -> Vec<Step> {
        if self.arguments.text("checkpoint").is_some() {
            return vec![Step::in_words(
                "This is an earlier state of the catalog. For what to do now, leave checkpoint out.",
            )];
        }
        let findings = || self.outcome.new_findings();
        let (repairable, manual): (Vec<_>, Vec<_>) = findings()
            .filter(|own| own.priority.is_error())
            .partition(|own| own.fix.is_some());
        if let Some(first) = manual.iter().find(|own| must_come_first(own)) {
            return vec![Step::in_words(first.advice())];
        }
        let mut steps = Vec::new();
        // Without the files, a repair cannot bring back their rows.
        if let Some(unchecked) = findings().find(|own| own.check.is(&FILES_UNCHECKED)) {
            steps.push(Step::in_words(unchecked.advice()));
        }
        let (unservable, stored): (Vec<&Finding>, Vec<_>) =
            manual.into_iter().partition(|own| is_cured_by_copy(own));
        let by_hand =
            |own: &&Finding| Step::in_words(format!("For {}: {}", own.check.id, own.advice()));
        // A repair reads the files, so they should be back before it runs.
        let (of_files, of_catalog): (Vec<_>, Vec<_>) = stored
            .into_iter()
            .partition(|own| own.check.category == Category::Files);
        steps.extend(of_files.first().map(by_hand));
        if !repairable.is_empty() {
            steps.push(self.repair(&repairable));
        }
        steps.extend(of_catalog.first().map(by_hand));
        if !unservable.is_empty() {
            steps.push(self.copy());
        }
        if steps.is_empty() {
            steps.push(Step::in_words(match findings().next() {
                Some(_) => {
                    "Nothing is urgent. FROM rocklake_doctor.findings(); lists the warnings."
                }
                None => "Nothing to do.",
            }));
        }
        steps
    }

    fn repair(&self, errors: &[&Finding]) -> Step {
        let errors = counted(errors.len(), "error");
        let is_rocklake = self.outcome.bookkeeping.writer_epoch.is_some()
            || self.outcome.bookkeeping.format_version.is_some();
        let opening = if is_rocklake {
            format!("Stop the server, repair {errors}, and start it again.")
        } else {
            format!("Repair {errors}.")
        };
        let mut command = Command::new("rocklake_repair");
        command.text("repairs", "all");
        if self.options.files == Some(FileDepth::Data) {
            command.text("files", "data");
        }
        if !self.options.table_names.is_empty() {
            command.texts("tables", &self.options.table_names);
        }
        command.flag("confirm");
        Step::with_command(
            format!("{opening} Without confirm, this shows the plan."),
            command,
        )
    }

    fn copy(&self) -> Step {
        let mut command = Command::new("rocklake_copy");
        command.first("ducklake:copy.ducklake");
        command.flag("confirm");
        Step::with_command(
            "RockLake cannot serve every table. Copy the catalog, and ATTACH 'ducklake:copy.ducklake' to read them.",
            command,
        )
    }

    /// Aims the commands at the lake that the report was given. Several share one `rocklake_use`.
    fn aim(&self, steps: &mut Vec<Step>) {
        let commands = steps.iter().filter(|step| step.command.is_some()).count();
        if let Some(catalog) = self.catalog().filter(|_| commands > 1) {
            let mut command = Command::new("rocklake_use");
            command.first(catalog);
            let mut step = Step::with_command("Choose this lake.", command);
            self.add_settings(&mut step);
            steps.insert(0, step);
            return;
        }
        for step in steps {
            if let Some((command, catalog)) = step.command.as_mut().zip(self.catalog()) {
                command.text("catalog", catalog);
            }
            self.add_settings(step);
        }
    }

    /// As it was typed, but without a password.
    fn catalog(&self) -> Option<&str> {
        let typed = self.arguments.text("catalog")?;
        let address = self.outcome.location.as_str();
        let may_hold_password = address.starts_with("ducklake:postgres:");
        Some(if may_hold_password { address } else { typed })
    }

    /// Secrets are asked for, and never printed.
    fn add_settings(&self, step: &mut Step) {
        let arguments = self.arguments;
        let Some(command) = &mut step.command else {
            return;
        };
        for name in ["data_root", "metadata_schema"] {
            if let Some(value) = arguments.text(name) {
                command.text(name, value);
            }
        }
        let mut secrets = Vec::new();
        if self.catalog() != arguments.text("catalog") {
            secrets.push("password");
        }
        secrets.extend(arguments.text("encryption_key").map(|_| "encryption_key"));
        secrets.extend(arguments.map("storage_options").map(|_| "storage_options"));
        if !secrets.is_empty() {
            step.text += &format!(" Add your {}.", secrets.join(" and "));
        }
    }
}

/// Statistics that no repair can rebuild point to missing files, which a copy lacks too.
fn is_cured_by_copy(finding: &Finding) -> bool {
    let is_about_statistics = matches!(finding.check.repair, Some((Group::Statistics, _)));
    finding.is_about_serving() && !is_about_statistics
}

/// A repair on top of lost or rolled back commits would only make their loss final.
fn must_come_first(finding: &Finding) -> bool {
    finding.check.category == Category::Storage || finding.check.is(&CATALOG_ROLLED_BACK)
}
