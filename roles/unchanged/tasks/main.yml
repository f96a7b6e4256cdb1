---
- name: Plan for the roles that follow, and if they have nothing to change, confirm that every component is ready
  aliquot.gpu.plan:
    role: unchanged
  register: __aliquot_plan

- name: Leave a cluster that has work to the other roles
  ansible.builtin.meta: end_role
  when: __aliquot_plan.outline.has_work or not __aliquot_plan.is_whole_play

- name: Give back a lock that the role preflight has taken
  ansible.builtin.meta: flush_handlers

- name: Spare the cluster the tasks that would do nothing
  ansible.builtin.meta: end_host
