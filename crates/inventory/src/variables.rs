//! A host's inventory variables, as a few shared layers.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use callsheet_config::{Config, keys};
use callsheet_source::Result;
use callsheet_value::{Dict, Str, Value};
use parking_lot::Mutex;

use crate::graph::{ALL, GroupId};
use crate::vars_dir::{Entity, Kind, VarsDir};
use crate::{HostId, Inventory};

pub struct Cache {
    /// `VARIABLE_PRECEDENCE`.
    precedence: Vec<(Reach, Place)>,
    files: Files,
    hosts: Vec<OnceLock<Result<Vec<Dict>>>>,
    has_variables: Vec<OnceLock<Result<bool>>>,
    /// By the groups that have any variables.
    merged: Mutex<HashMap<Vec<GroupId>, Dict>>,
}

/// When `group_vars` and `host_vars` are read.
#[derive(Clone, Copy, PartialEq)]
enum Files {
    Never,
    /// As part of the inventory: those beside a source rank with it, and those beside a playbook go unread.
    WithSource,
    OnDemand,
}

impl Files {
    fn of(config: &Config) -> Self {
        if !config.list(keys::VARIABLE_PLUGINS_ENABLED).iter().any(|name| name.ends_with("host_group_vars")) {
            return Self::Never;
        }
        match (config.text(keys::host_group_vars::STAGE).as_deref(), config.text(keys::RUN_VARS_PLUGINS).as_deref()) {
            (Some("inventory"), _) | (None, Some("start")) => Self::WithSource,
            _ => Self::OnDemand,
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Reach {
    All,
    OtherGroups,
}

#[derive(Clone, Copy, PartialEq)]
enum Place {
    Source,
    BesideSource,
    BesidePlaybook,
}

const PLACES: [Place; 3] = [Place::Source, Place::BesideSource, Place::BesidePlaybook];

#[derive(Clone, Debug, PartialEq)]
pub enum Owner {
    Group(Str),
    Host,
}

/// One place where a variable is set.
#[derive(Clone, Debug)]
pub struct Definition {
    pub owner: Owner,
    /// Whether it is in `group_vars` or `host_vars`, rather than in a source.
    pub in_vars_file: bool,
    /// The name as written, which knows its file and line.
    pub key: Value,
    pub value: Value,
}

fn step(name: &str) -> Option<(Reach, Place)> {
    let (reach, place) = name.split_once('_')?;
    let place = match place {
        "inventory" => Place::Source,
        "plugins_inventory" => Place::BesideSource,
        "plugins_play" => Place::BesidePlaybook,
        _ => return None,
    };
    Some((if reach == "all" { Reach::All } else { Reach::OtherGroups }, place))
}

impl Inventory {
    /// The host's variables, from lowest precedence to highest, with `inventory_file` and `inventory_dir`. Its
    /// `group_vars` and `host_vars` are read now, if not before, and may fail. With `hash_behaviour = merge` there is
    /// one layer.
    pub fn layers(&self, id: HostId) -> Result<&[Dict]> {
        let layers = self.cache().hosts[id.index()].get_or_init(|| {
            let mut layers = vec![self.group_layer(id)?];
            for place in PLACES {
                layers.extend(self.of_host(id, place)?);
            }
            layers.retain(|layer| !layer.is_empty());
            Ok(if self.graph.merges_dicts || layers.len() > 8 { vec![self.graph.combine(&layers)] } else { layers })
        });
        layers.as_deref().map_err(Clone::clone)
    }

    /// [`Inventory::layers`] as one dictionary.
    pub fn variables(&self, id: HostId) -> Result<Dict> {
        Ok(self.graph.combine(self.layers(id)?))
    }

    /// What is set on the host itself, and not on its groups.
    pub fn own_variables(&self, id: HostId) -> Result<Dict> {
        let definitions = PLACES.map(|place| self.of_host(id, place)).into_iter().collect::<Result<Vec<_>>>()?;
        Ok(self.graph.combine(definitions.iter().flatten()))
    }

    /// What is set on the group itself, and not on its parents.
    pub fn group_variables(&self, name: &str) -> Result<Dict> {
        let group = Vec::from_iter(self.graph.find_group(name));
        let definitions = PLACES.map(|place| self.of_groups(&group, place)).into_iter().collect::<Result<Vec<_>>>()?;
        Ok(self.graph.combine(definitions.iter().flatten().map(|(_, variables)| variables)))
    }

    /// Every definition of `name` that applies to the host, from lowest precedence to highest.
    pub fn definitions(&self, id: HostId, name: &str) -> Result<Vec<Definition>> {
        let mut found = Vec::new();
        let mut note = |owner, place, variables: &Dict| {
            if let Some((key, value)) = variables.entry(name) {
                let in_vars_file = place != Place::Source;
                found.push(Definition { owner, in_vars_file, key: key.clone(), value: value.clone() });
            }
        };
        for (group, place, variables) in self.in_precedence(&self.structure().lineage(id).groups)? {
            note(Owner::Group(self.graph.group(group).name.clone()), place, &variables);
        }
        for place in PLACES {
            self.of_host(id, place)?.iter().for_each(|variables| note(Owner::Host, place, variables));
        }
        Ok(found)
    }

    /// Whether any vars plugin that is not native gives variables.
    pub fn has_vars_plugins(&self) -> bool {
        self.options.python.as_ref().is_some_and(|python| python.has_vars_plugins())
    }

    /// Has the vars plugins asked again, since what they read may have changed.
    pub fn forget_vars_plugins(&mut self) {
        self.source_dirs.iter().chain(&self.playbook_vars_dirs).for_each(|dir| dir.forget_answers());
        self.variables.take();
    }

    fn cache(&self) -> &Cache {
        self.variables.get_or_init(|| {
            let config = &self.options.config;
            Arc::new(Cache {
                precedence: config.list(keys::VARIABLE_PRECEDENCE).iter().filter_map(|name| step(name)).collect(),
                files: Files::of(config),
                hosts: vec![OnceLock::new(); self.graph.hosts.len()],
                has_variables: vec![OnceLock::new(); self.graph.groups.len()],
                merged: Mutex::default(),
            })
        })
    }

    fn group_layer(&self, id: HostId) -> Result<Dict> {
        let cache = self.cache();
        let mut groups = Vec::new();
        for &group in &self.structure().lineage(id).groups {
            let has_any =
                || PLACES.iter().try_fold(false, |any, at| Ok(any || !self.of_groups(&[group], *at)?.is_empty()));
            if cache.has_variables[group.0].get_or_init(has_any).clone()? {
                groups.push(group);
            }
        }
        if let Some(known) = cache.merged.lock().get(&groups) {
            return Ok(known.clone());
        }
        let merged = self.graph.combine(self.in_precedence(&groups)?.iter().map(|(.., variables)| variables));
        Ok(cache.merged.lock().entry(groups).or_insert(merged).clone())
    }

    fn in_precedence(&self, groups: &[GroupId]) -> Result<Vec<(GroupId, Place, Dict)>> {
        let mut definitions = Vec::new();
        for &(reach, place) in &self.cache().precedence {
            let found = self.of_groups(if reach == Reach::All { &[ALL] } else { groups }, place)?;
            definitions.extend(found.into_iter().map(|(group, variables)| (group, place, variables)));
        }
        Ok(definitions)
    }

    fn dirs(&self, place: Place) -> &[Arc<VarsDir>] {
        match place {
            Place::BesideSource => &self.source_dirs,
            Place::BesidePlaybook => &self.playbook_vars_dirs,
            Place::Source => &[],
        }
    }

    /// The files' variables, then those of vars plugins.
    fn in_dir(&self, dir: &VarsDir, entity: Entity) -> Result<Vec<Dict>> {
        let (kind, name) = entity.kind_and_name(self);
        let mut found =
            if self.cache().files == Files::OnDemand { dir.variables(kind, name, &self.options)? } else { Vec::new() };
        found.extend(dir.of_plugins(entity, self)?);
        Ok(found)
    }

    /// What the sources define, then the files that count as part of them.
    fn in_sources(&self, defined: &[Dict], kind: Kind, name: &str) -> Result<Vec<Dict>> {
        let mut found = defined.to_vec();
        if self.cache().files == Files::WithSource {
            for dir in &self.source_dirs {
                found.extend(dir.variables(kind, name, &self.options)?);
            }
        }
        Ok(found)
    }

    fn of_groups(&self, groups: &[GroupId], place: Place) -> Result<Vec<(GroupId, Dict)>> {
        let mut found = Vec::new();
        if place == Place::Source {
            for &group in groups {
                let own = self.graph.group(group);
                let defined = self.in_sources(&own.variables, Kind::Group, &own.name)?;
                found.extend(defined.into_iter().map(|variables| (group, variables)));
            }
        }
        for dir in self.dirs(place) {
            for &group in groups {
                let files = self.in_dir(dir, Entity::Group(group))?;
                found.extend(files.into_iter().map(|variables| (group, variables)));
            }
        }
        Ok(found)
    }

    fn of_host(&self, id: HostId, place: Place) -> Result<Vec<Dict>> {
        if place == Place::Source {
            return self.in_sources(&self.graph.host(id).variables, Kind::Host, self.name(id));
        }
        let mut found = Vec::new();
        for dir in self.dirs(place) {
            found.extend(self.in_dir(dir, Entity::Host(id))?);
        }
        Ok(found)
    }
}
