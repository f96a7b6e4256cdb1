---
argument_specs:
  main:
    short_description: Rehearse an upgrade or a mode change under canaries, go back, and write the record.
    options:
      aliquot_rehearsal:
        type: bool
        description: Must be true. Any other cluster is refused.
      rehearsal_to:
        type: str
        required: true
        description: The pin set to go to, by name or by a path from the inventory's folder.
      rehearsal_mode:
        type: str
        description: The sharing mode to go to. By default the inventory's.
      rehearsal_from:
        type: str
        description: The pin set to start from and return to. By default the inventory's.
      rehearsal_from_mode:
        type: str
        description: The sharing mode to start from and return to. By default the inventory's.
      rehearsal_profile:
        type: str
        default: smoke
        choices: [read-only, smoke, full]
        description: The profile of the three conformance runs.
      rehearsal_report_dir:
        type: str
        required: true
        description: Gets a folder for each cluster, with its record. Relative to the inventory's folder.
