{{- $inline := and (semverCompare ">=0.17.0" .Chart.AppVersion) (.Values.kaiConfig).render }}
{{- if and $inline .Values.kaiConfigDeployer.enabled }}
{{- fail "kaiConfig.render and kaiConfigDeployer.enabled are mutually exclusive" }}
{{- else if $inline }}
{{ include "kai.config" . }}
{{- else if .Values.kaiConfigDeployer.enabled }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: kai-config-manifest
  namespace: {{ .Release.Namespace }}
  annotations:
    helm.sh/hook: post-install,post-upgrade
    helm.sh/hook-weight: "0"
    helm.sh/hook-delete-policy: before-hook-creation
data:
  config.yaml: {{ include "kai.config" . | quote }}
{{- end }}

{{- $before := "pre-install,pre-upgrade" }}
{{- range $key, $job := dict
      "crdupgrader" (dict "name" "crd-upgrader" "phases" $before "weight" 2 "command" (list "apply-crds"))
      "topologyMigration" (dict "name" "topology-migration" "phases" $before "weight" 4 "command" (list "migrate-topologies"))
      "kaiConfigDeployer" (dict "name" "kai-config-deployer" "phases" "post-install,post-upgrade"
        "command" (list "apply-config" "/manifest") "configMap" "kai-config-manifest")
      "postCleanup" (dict "name" "post-delete-cleanup" "phases" "post-delete" "command" (list "clean-up")) }}
{{- $section := get $.Values $key }}
{{- if or $section.enabled (eq $key "crdupgrader") }}
{{- include "lab.hook" (merge $job (dict "root" $ "image" (include "kai.reference" (list $ $section.image))
      "placement" $.Values.global "secrets" $.Values.global.imagePullSecrets)) }}
{{- end }}
{{- end }}
