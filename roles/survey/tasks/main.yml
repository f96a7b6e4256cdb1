---
- name: Read the cluster
  aliquot.gpu.survey:
  register: __aliquot_survey

- name: Report on the fleet  # noqa: run-once[task]
  aliquot.gpu.survey_report:
    fleet: >-
      {{ dict(ansible_play_hosts | zip(ansible_play_hosts | map('extract', hostvars, ['__aliquot_survey', 'survey']))) }}
  run_once: true

- name: Fail for a cluster that could not be read
  ansible.builtin.fail:
    msg: "{{ inventory_hostname }}: {{ __aliquot_survey.survey.error }}"
  when: __aliquot_survey.survey.error is defined
