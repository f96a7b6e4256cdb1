{{- if and .Values.cdi.nriPluginEnabled (not (and .Values.cdi.enabled .Values.toolkit.enabled)) }}
{{- fail "the NRI plugin cannot be enabled unless cdi.enabled and toolkit.enabled are true" }}
{{- end }}
{{- $from267 := semverCompare ">=26.7.0" .Chart.AppVersion }}
{{- $profiles := .Values.devicePlugin.config }}
{{- if and $from267 $profiles.create (not (and $profiles.name $profiles.data)) }}
{{- fail "devicePlugin.config.create needs both devicePlugin.config.name and devicePlugin.config.data" }}
{{- end }}
{{- if or (not $from267) .Values.clusterPolicy.deployCR }}
apiVersion: nvidia.com/v1
kind: ClusterPolicy
metadata:
  name: cluster-policy
  labels: {{ set (include "lab.labels" . | fromJson) "app.kubernetes.io/component" "gpu-operator" | toJson }}
spec:
  operator: {{ include "lab.compact" (pick .Values.operator "runtimeClass") }}
  cdi: {{ include "lab.compact" (pick .Values.cdi "enabled" "nriPluginEnabled") }}
  hostPaths: {{ include "lab.compact" (pick .Values.hostPaths "rootFS" "driverInstallDir" (ternary "kubeletRootDir" "" $from267)) }}
  {{- range list "daemonsets" "mig" "psa" "sandboxWorkloads" }}
  {{ . }}: {{ include "lab.compact" (get $.Values .) }}
  {{- end }}
  {{- /* As upstream, a key that is not listed here is dropped without a word. */}}
  {{- range list "validator" "driver" "toolkit" "devicePlugin" "gfd" "dcgm" "dcgmExporter" "migManager" "gds" "gdrcopy"
        "nodeStatusExporter" "sandboxDevicePlugin" "kataSandboxDevicePlugin" "ccManager" "vgpuDeviceManager"
        "vfioManager" "vgpuManager" }}
  {{- $section := pick (get $.Values .) "enabled" "repository" "image" "version" "imagePullPolicy" "imagePullSecrets"
        "env" "args" "resources" "installDir" "kernelModuleType" "usePrecompiled" "upgradePolicy" "startupProbe" "rdma"
        "repoConfig" "certConfig" "kernelModuleConfig" "serviceMonitor" }}
  {{- if eq . "validator" }}
    {{- $_ := set $section "version" ($section.version | default $.Chart.AppVersion) }}
  {{- else if eq . "driver" }}
    {{- $_ := set $section "manager" (include "lab.compact" $.Values.driver.manager | fromJson) }}
  {{- else if and (eq . "devicePlugin") $profiles.name }}
    {{- $_ := set $section "config" (pick $profiles "name" "default") }}
  {{- end }}
  {{ . }}: {{ include "lab.compact" $section }}
  {{- end }}
{{- end }}
{{- if $profiles.create }}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: {{ $profiles.name }}, namespace: {{ .Release.Namespace }}}
data: {{ toJson $profiles.data }}
{{- end }}
