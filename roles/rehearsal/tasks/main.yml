---
# One task, because the canaries are watched without a break while site.yml runs.
- name: Go from the old pins to the new ones and back, under canaries, with conformance at each stop
  aliquot.gpu.rehearse:
    to: "{{ rehearsal_to }}"
    mode: "{{ rehearsal_mode | default(omit) }}"
    origin: "{{ rehearsal_from | default(omit) }}"
    origin_mode: "{{ rehearsal_from_mode | default(omit) }}"
    profile: "{{ rehearsal_profile }}"
    report_dir: "{{ rehearsal_report_dir }}/{{ inventory_hostname }}"
