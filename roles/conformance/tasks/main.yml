---
- name: Say that check mode tests nothing  # noqa: run-once[task]
  ansible.builtin.debug:
    msg: Nothing was tested. The suite runs pods and writes reports, which check mode does not allow.
  run_once: true
  when: ansible_check_mode

- name: Test and report
  when: not ansible_check_mode
  block:
    - name: Run the suite
      aliquot.gpu.conform:
      register: __aliquot_conformance

    # Earlier batches of a play with `serial` are in it too.
    - name: Report on the fleet  # noqa: run-once[task]
      aliquot.gpu.conformance_report:
        runs: >-
          {{ ansible_play_hosts_all | map('extract', hostvars) | selectattr('__aliquot_conformance.run', 'defined')
          | map(attribute='__aliquot_conformance.run') | list }}
        lost: >-
          {{ ansible_play_hosts_all | map('extract', hostvars) | selectattr('__aliquot_conformance.failed', 'defined')
          | selectattr('__aliquot_conformance.failed') | map(attribute='inventory_hostname') | list }}
      run_once: true

    - name: Fail for a cluster that is violated or incomplete
      ansible.builtin.fail:
        msg: "{{ __aliquot_conformance.headline }}"
      when: __aliquot_conformance.verdict != 'conformant'
