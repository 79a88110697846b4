---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: applications.unmoor.dev
spec:
  group: unmoor.dev
  names:
    categories:
    - unmoor
    kind: Application
    plural: applications
    shortNames:
    - uapp
    singular: application
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.cluster.name
      name: Cluster
      type: string
    - jsonPath: .status.sync.status
      name: Sync
      type: string
    - jsonPath: .status.health.status
      name: Health
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.sync.revision
      name: Revision
      priority: 1
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Manifests in Git, deployed to a cluster.
        properties:
          spec:
            description: Manifests in a Git repository, and the cluster that they are deployed to.
            properties:
              adopt:
                description: Objects that already exist become ours to delete, and are not merely borrowed.
                type: boolean
              deletion:
                description: What deleting the Application does.
                properties:
                  policy:
                    description: >-
                      Cascade deletes the Application's objects. Orphan takes Unmoor's marks off them
                      and keeps them.
                    enum:
                    - Cascade
                    - Orphan
                    type: string
                  timeout:
                    description: >-
                      How long the Application may stay in Terminating, such as 90s or 2h, or Never.
                      The default is 15m.
                    nullable: true
                    type: string
                type: object
                x-kubernetes-preserve-unknown-fields: true
              dependsOn:
                description: >-
                  Applications that must be Healthy before this one is applied, and that it is
                  torn down before.
                items:
                  properties:
                    name:
                      type: string
                    namespace:
                      description: The default is this Application's own.
                      nullable: true
                      type: string
                  required:
                  - name
                  type: object
                type: array
              destination:
                description: A Cluster by name or by server, never both.
                properties:
                  name:
                    description: The name of a Cluster, or "in-cluster" for the hub.
                    type: string
                  namespace:
                    description: For the manifests that name no namespace.
                    type: string
                  server:
                    description: The URL of a Cluster's API server.
                    type: string
                type: object
                x-kubernetes-preserve-unknown-fields: true
              engine:
                description: >-
                  Another tool that carries the Application out. The pruner's guards do not apply
                  then.
                nullable: true
                properties:
                  argocd:
                    properties:
                      namespace:
                        description: Argo CD's namespace on the hub.
                        type: string
                      project:
                        description: >-
                          The default is the AppProject named after this Application's namespace if there
                          is one, and else "default".
                        type: string
                    required:
                    - namespace
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                required:
                - argocd
                type: object
                x-kubernetes-preserve-unknown-fields: true
              ignoreDifferences:
                description: Fields whose live values are no drift.
                items:
                  description: Fields of some objects whose live values are no drift.
                  properties:
                    group:
                      description: The API group, empty for the core group, or * for any.
                      type: string
                    jqPathExpressions:
                      description: Such as .webhooks[]?.clientConfig.caBundle.
                      items:
                        type: string
                      type: array
                    jsonPointers:
                      description: Such as /spec/replicas.
                      items:
                        type: string
                      type: array
                    kind:
                      description: The kind, or * for any.
                      type: string
                    managedFieldsManagers:
                      description: Whatever these field managers have set.
                      items:
                        type: string
                      type: array
                    name:
                      type: string
                    namespace:
                      type: string
                  required:
                  - kind
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              info:
                description: Notes for people, such as links.
                items:
                  properties:
                    name:
                      type: string
                    value:
                      type: string
                  required:
                  - name
                  - value
                  type: object
                type: array
              project:
                default: default
                description: The Project whose rules apply.
                type: string
              revisionHistoryLimit:
                description: How many syncs are remembered for a rollback. The default is 10.
                format: uint32
                minimum: 0.0
                nullable: true
                type: integer
              source:
                description: >-
                  A directory in a Git repository, or a Helm chart in a chart repository or an
                  OCI registry.
                properties:
                  chart:
                    description: The name of a chart, if the repository is not Git.
                    type: string
                  directory:
                    description: Which files of a directory are read as manifests.
                    nullable: true
                    properties:
                      exclude:
                        description: A pattern for the paths to leave out.
                        type: string
                      include:
                        description: >-
                          A pattern for the paths to read, from the directory, such as {*.yaml,base/*}. A
                          * also matches slashes.
                        type: string
                      recurse:
                        description: Read its subdirectories too.
                        type: boolean
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  helm:
                    description: How a chart is rendered.
                    nullable: true
                    properties:
                      apiVersions:
                        description: The default is what the cluster serves.
                        items:
                          type: string
                        type: array
                      fileParameters:
                        description: Single values that are the contents of files, as for helm --set-file.
                        items:
                          properties:
                            name:
                              type: string
                            path:
                              type: string
                          required:
                          - name
                          - path
                          type: object
                        type: array
                      ignoreMissingValueFiles:
                        type: boolean
                      kubeVersion:
                        description: The default is the cluster's version.
                        type: string
                      namespace:
                        description: The release's namespace. The default is the destination's.
                        type: string
                      parameters:
                        description: Single values, as for helm --set. They win over all others.
                        items:
                          properties:
                            forceString:
                              description: Keeps a value such as 1 or true as text.
                              type: boolean
                            name:
                              type: string
                            value:
                              type: string
                          required:
                          - name
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        type: array
                      passCredentials:
                        description: >-
                          Sends the repository's credentials to whichever host its index names for the
                          chart.
                        type: boolean
                      releaseName:
                        description: The default is the Application's name.
                        type: string
                      skipCrds:
                        description: Leaves out the chart's crds directory.
                        type: boolean
                      skipSchemaValidation:
                        type: boolean
                      skipTests:
                        description: A chart's tests are not deployed either way.
                        type: boolean
                      valueFiles:
                        description: |-
                          From the chart's directory, from the repository's root if they begin with a slash, or from another source's as
                          $ref/path. Later ones win.
                        items:
                          type: string
                        type: array
                      values:
                        description: Values as YAML text. They win over valueFiles.
                        type: string
                      valuesObject:
                        description: Values as a map, in place of the text.
                        nullable: true
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      version:
                        description: v3 or v4. Either is rendered by the helm that is installed.
                        type: string
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  kustomize:
                    description: Edits to a kustomization, which are made before it is built.
                    nullable: true
                    properties:
                      commonAnnotations:
                        additionalProperties:
                          type: string
                        type: object
                      commonAnnotationsEnvsubst:
                        description: Fills in variables such as $ARGOCD_APP_NAME in commonAnnotations.
                        type: boolean
                      commonLabels:
                        additionalProperties:
                          type: string
                        type: object
                      components:
                        description: Directories, from the kustomization's.
                        items:
                          type: string
                        type: array
                      forceCommonAnnotations:
                        description: Lets commonAnnotations replace the kustomization's own.
                        type: boolean
                      forceCommonLabels:
                        description: Lets commonLabels replace the kustomization's own.
                        type: boolean
                      ignoreMissingComponents:
                        type: boolean
                      images:
                        description: As for kustomize edit set image, such as web=example.com/web:1.2.
                        items:
                          type: string
                        type: array
                      labelIncludeTemplates:
                        description: With labelWithoutSelector, puts them in Pod templates after all.
                        type: boolean
                      labelWithoutSelector:
                        description: Keeps commonLabels out of selectors and Pod templates.
                        type: boolean
                      namePrefix:
                        type: string
                      nameSuffix:
                        type: string
                      namespace:
                        type: string
                      patches:
                        description: Added to the kustomization's own.
                        items:
                          description: An item of a kustomization's patches. Kustomize checks its fields.
                          properties:
                            patch:
                              description: A strategic merge patch or a JSON patch, as text.
                              type: string
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        type: array
                      replicas:
                        items:
                          properties:
                            count:
                              description: >-
                                IntOrString is a type that can hold an int32 or a string.  When used in JSON or
                                YAML marshalling and unmarshalling, it produces or consumes the inner type. 
                                This allows you to have, for example, a JSON field that can accept a name or number.
                              x-kubernetes-int-or-string: true
                            name:
                              type: string
                          required:
                          - count
                          - name
                          type: object
                        type: array
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  name:
                    description: A name for people.
                    type: string
                  path:
                    description: >-
                      The directory, from the root of the repository. Its files say whether it is a
                      chart, a kustomization or neither.
                    type: string
                  ref:
                    description: Lets other sources take value files from this one, as $ref/path.
                    type: string
                  repoURL:
                    type: string
                  targetRevision:
                    description: >-
                      A branch, tag or commit, by default HEAD. For a chart, a version or a range of
                      versions.
                    type: string
                type: object
                x-kubernetes-preserve-unknown-fields: true
              sources:
                description: >-
                  Several sources, in place of one. Where two define the same object, the later
                  one wins.
                items:
                  description: >-
                    A directory in a Git repository, or a Helm chart in a chart repository or an
                    OCI registry.
                  properties:
                    chart:
                      description: The name of a chart, if the repository is not Git.
                      type: string
                    directory:
                      description: Which files of a directory are read as manifests.
                      nullable: true
                      properties:
                        exclude:
                          description: A pattern for the paths to leave out.
                          type: string
                        include:
                          description: >-
                            A pattern for the paths to read, from the directory, such as {*.yaml,base/*}. A
                            * also matches slashes.
                          type: string
                        recurse:
                          description: Read its subdirectories too.
                          type: boolean
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    helm:
                      description: How a chart is rendered.
                      nullable: true
                      properties:
                        apiVersions:
                          description: The default is what the cluster serves.
                          items:
                            type: string
                          type: array
                        fileParameters:
                          description: Single values that are the contents of files, as for helm --set-file.
                          items:
                            properties:
                              name:
                                type: string
                              path:
                                type: string
                            required:
                            - name
                            - path
                            type: object
                          type: array
                        ignoreMissingValueFiles:
                          type: boolean
                        kubeVersion:
                          description: The default is the cluster's version.
                          type: string
                        namespace:
                          description: The release's namespace. The default is the destination's.
                          type: string
                        parameters:
                          description: Single values, as for helm --set. They win over all others.
                          items:
                            properties:
                              forceString:
                                description: Keeps a value such as 1 or true as text.
                                type: boolean
                              name:
                                type: string
                              value:
                                type: string
                            required:
                            - name
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          type: array
                        passCredentials:
                          description: >-
                            Sends the repository's credentials to whichever host its index names for the
                            chart.
                          type: boolean
                        releaseName:
                          description: The default is the Application's name.
                          type: string
                        skipCrds:
                          description: Leaves out the chart's crds directory.
                          type: boolean
                        skipSchemaValidation:
                          type: boolean
                        skipTests:
                          description: A chart's tests are not deployed either way.
                          type: boolean
                        valueFiles:
                          description: |-
                            From the chart's directory, from the repository's root if they begin with a slash, or from another source's as
                            $ref/path. Later ones win.
                          items:
                            type: string
                          type: array
                        values:
                          description: Values as YAML text. They win over valueFiles.
                          type: string
                        valuesObject:
                          description: Values as a map, in place of the text.
                          nullable: true
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        version:
                          description: v3 or v4. Either is rendered by the helm that is installed.
                          type: string
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    kustomize:
                      description: Edits to a kustomization, which are made before it is built.
                      nullable: true
                      properties:
                        commonAnnotations:
                          additionalProperties:
                            type: string
                          type: object
                        commonAnnotationsEnvsubst:
                          description: Fills in variables such as $ARGOCD_APP_NAME in commonAnnotations.
                          type: boolean
                        commonLabels:
                          additionalProperties:
                            type: string
                          type: object
                        components:
                          description: Directories, from the kustomization's.
                          items:
                            type: string
                          type: array
                        forceCommonAnnotations:
                          description: Lets commonAnnotations replace the kustomization's own.
                          type: boolean
                        forceCommonLabels:
                          description: Lets commonLabels replace the kustomization's own.
                          type: boolean
                        ignoreMissingComponents:
                          type: boolean
                        images:
                          description: As for kustomize edit set image, such as web=example.com/web:1.2.
                          items:
                            type: string
                          type: array
                        labelIncludeTemplates:
                          description: With labelWithoutSelector, puts them in Pod templates after all.
                          type: boolean
                        labelWithoutSelector:
                          description: Keeps commonLabels out of selectors and Pod templates.
                          type: boolean
                        namePrefix:
                          type: string
                        nameSuffix:
                          type: string
                        namespace:
                          type: string
                        patches:
                          description: Added to the kustomization's own.
                          items:
                            description: An item of a kustomization's patches. Kustomize checks its fields.
                            properties:
                              patch:
                                description: A strategic merge patch or a JSON patch, as text.
                                type: string
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          type: array
                        replicas:
                          items:
                            properties:
                              count:
                                description: >-
                                  IntOrString is a type that can hold an int32 or a string.  When used in JSON or
                                  YAML marshalling and unmarshalling, it produces or consumes the inner type. 
                                  This allows you to have, for example, a JSON field that can accept a name or number.
                                x-kubernetes-int-or-string: true
                              name:
                                type: string
                            required:
                            - count
                            - name
                            type: object
                          type: array
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    name:
                      description: A name for people.
                      type: string
                    path:
                      description: >-
                        The directory, from the root of the repository. Its files say whether it is a
                        chart, a kustomization or neither.
                      type: string
                    ref:
                      description: Lets other sources take value files from this one, as $ref/path.
                      type: string
                    repoURL:
                      type: string
                    targetRevision:
                      description: >-
                        A branch, tag or commit, by default HEAD. For a chart, a version or a range of
                        versions.
                      type: string
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              suspend:
                description: No applies and no pruning. Deleting the Application still tears it down.
                type: boolean
              syncPolicy:
                description: When and how changes are applied.
                properties:
                  automated:
                    description: Applies each new commit. Without it, changes wait for `unmoor app sync`.
                    nullable: true
                    properties:
                      allowEmpty:
                        description: "It must be false: a prune of everything always waits for approval."
                        type: boolean
                      enabled:
                        description: False switches automation off and keeps its settings.
                        nullable: true
                        type: boolean
                      prune:
                        description: Deletes the objects that have left Git.
                        type: boolean
                      selfHeal:
                        description: Repairs the objects that someone deletes or changes.
                        type: boolean
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  retry:
                    description: How a sync that has failed is tried again.
                    nullable: true
                    properties:
                      backoff:
                        properties:
                          duration:
                            description: The first pause, such as 30s, or a number of seconds. The default is 5s.
                            nullable: true
                            type: string
                          factor:
                            description: What each pause is multiplied by. The default is 2.
                            format: uint32
                            minimum: 0.0
                            nullable: true
                            type: integer
                          maxDuration:
                            description: The longest pause. The default is 3m.
                            nullable: true
                            type: string
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      limit:
                        description: How many more times. Below zero, for ever.
                        format: int64
                        type: integer
                      refresh:
                        description: >-
                          A retry of a sync that a person asked for takes the newest commit. An automated
                          one always does.
                        type: boolean
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  syncOptions:
                    description: |-
                      CreateNamespace=true creates the destination namespace if it is missing. RespectIgnoreDifferences=true
                      leaves the ignored fields as they are when an object is applied. SkipDryRunOnMissingResource=true waits for
                      kinds that an earlier wave installs.
                    items:
                      type: string
                    type: array
                type: object
                x-kubernetes-preserve-unknown-fields: true
            type: object
            x-kubernetes-preserve-unknown-fields: true
          status:
            description: >-
              A deletion does not wait for a broken Application whose spec and files have not
              changed since the last sync.
            nullable: true
            properties:
              blockedBy:
                description: While the Application is terminating, what its teardown waits for.
                type: string
              cluster:
                description: A cluster by its identity, and the name that it was last registered under.
                nullable: true
                properties:
                  identity:
                    description: "A cluster's identity: the UID of its `kube-system` namespace."
                    type: string
                  name:
                    type: string
                required:
                - identity
                - name
                type: object
              conditions:
                description: Ready, Reconciling, Stalled and Warning.
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed.  If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
              health:
                default:
                  status: Unknown
                properties:
                  message:
                    description: What keeps it from being Healthy.
                    type: string
                  status:
                    default: Unknown
                    description: From best to worst, as Argo CD ranks them.
                    enum:
                    - Healthy
                    - Suspended
                    - Progressing
                    - Missing
                    - Degraded
                    - Unknown
                    type: string
                type: object
              lastRequest:
                description: How the last `unmoor app sync` ended.
                nullable: true
                properties:
                  id:
                    type: string
                  succeeded:
                    type: boolean
                required:
                - id
                - succeeded
                type: object
              lastSynced:
                description: When it last had nothing to delete, and at which commits.
                nullable: true
                properties:
                  at:
                    description: MicroTime is version of Time with microsecond level precision.
                    format: date-time
                    type: string
                  commits:
                    items:
                      description: What a revision of a Git repository stood for.
                      properties:
                        commit:
                          type: string
                        repoURL:
                          description: Without credentials.
                          type: string
                        revision:
                          description: The branch, tag or commit, as the spec names it.
                          type: string
                      required:
                      - commit
                      - repoURL
                      - revision
                      type: object
                    type: array
                required:
                - at
                type: object
              observedGeneration:
                format: int64
                nullable: true
                type: integer
              observedRefresh:
                description: The last value of the annotation unmoor.dev/refresh that was acted on.
                nullable: true
                type: string
              operation:
                description: The sync that is under way, or has failed.
                nullable: true
                properties:
                  phase:
                    enum:
                    - Running
                    - Failed
                    - Succeeded
                    - Failing
                    - Retrying
                    type: string
                  request:
                    description: The request that waits for it to end.
                    type: string
                  revision:
                    type: string
                required:
                - phase
                - revision
                type: object
              parentsSynced:
                description: |-
                  The last sync of its parents, as it was then. A child can sync a commit before its parent gives it the spec of that
                  commit, so a deletion that follows from a new spec counts from this one.
                nullable: true
                properties:
                  at:
                    description: MicroTime is version of Time with microsecond level precision.
                    format: date-time
                    type: string
                  commits:
                    items:
                      description: What a revision of a Git repository stood for.
                      properties:
                        commit:
                          type: string
                        repoURL:
                          description: Without credentials.
                          type: string
                        revision:
                          description: The branch, tag or commit, as the spec names it.
                          type: string
                      required:
                      - commit
                      - repoURL
                      - revision
                      type: object
                    type: array
                required:
                - at
                type: object
              specSince:
                description: When the spec was first seen as it is now.
                format: date-time
                nullable: true
                type: string
              sync:
                default:
                  status: Unknown
                properties:
                  revision:
                    description: |-
                      The commit or chart version that the cluster was last compared with. With several sources, each one's, joined
                      by commas.
                    type: string
                  status:
                    default: Unknown
                    enum:
                    - Unknown
                    - Synced
                    - OutOfSync
                    type: string
                type: object
            type: object
        required:
        - spec
        title: Application
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: applicationsets.unmoor.dev
spec:
  group: unmoor.dev
  names:
    categories:
    - unmoor
    kind: ApplicationSet
    plural: applicationsets
    shortNames:
    - uappset
    singular: applicationset
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.applications
      name: Applications
      type: integer
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Applications that are made from a template.
        properties:
          spec:
            description: A template, and generators that each give the values for some Applications.
            properties:
              generators:
                items:
                  description: >-
                    One of list, clusters, git, matrix and merge. They nest, which a CRD's schema
                    cannot say.
                  properties:
                    selector:
                      description: Keeps only the results whose values match, as a label selector would.
                      nullable: true
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              goTemplate:
                description: The template is Go's, as in {{.name}}, and not the plain {{name}}.
                type: boolean
              goTemplateOptions:
                description: Such as missingkey=error.
                items:
                  type: string
                type: array
              syncPolicy:
                properties:
                  applicationsSync:
                    description: What it may do to its Applications, beside creating them.
                    enum:
                    - create-only
                    - create-update
                    - create-delete
                    - sync
                    type: string
                  preserveResourcesOnDeletion:
                    description: Its Applications get the deletion policy Orphan.
                    type: boolean
                type: object
                x-kubernetes-preserve-unknown-fields: true
              template:
                default: {}
                description: An Application's metadata and spec. Any key or text in it may name values.
                nullable: true
                type: object
                x-kubernetes-preserve-unknown-fields: true
            required:
            - generators
            type: object
            x-kubernetes-preserve-unknown-fields: true
          status:
            description: >-
              A deletion does not wait for a broken Application whose spec and files have not
              changed since the last sync.
            nullable: true
            properties:
              applications:
                default: 0
                description: How many of its Applications exist.
                format: uint32
                minimum: 0.0
                type: integer
              baseline:
                description: >-
                  How many there were when none was last left to delete. The budget is a share of
                  it.
                format: uint32
                minimum: 0.0
                type: integer
              conditions:
                description: Ready, Reconciling, Stalled and Warning.
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed.  If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
              lastSynced:
                description: When it last had nothing to delete, and at which commits.
                nullable: true
                properties:
                  at:
                    description: MicroTime is version of Time with microsecond level precision.
                    format: date-time
                    type: string
                  commits:
                    items:
                      description: What a revision of a Git repository stood for.
                      properties:
                        commit:
                          type: string
                        repoURL:
                          description: Without credentials.
                          type: string
                        revision:
                          description: The branch, tag or commit, as the spec names it.
                          type: string
                      required:
                      - commit
                      - repoURL
                      - revision
                      type: object
                    type: array
                required:
                - at
                type: object
              observedGeneration:
                format: int64
                nullable: true
                type: integer
              observedRefresh:
                description: The last value of the annotation unmoor.dev/refresh that was acted on.
                nullable: true
                type: string
              parentsSynced:
                description: |-
                  The last sync of its parents, as it was then. A child can sync a commit before its parent gives it the spec of that
                  commit, so a deletion that follows from a new spec counts from this one.
                nullable: true
                properties:
                  at:
                    description: MicroTime is version of Time with microsecond level precision.
                    format: date-time
                    type: string
                  commits:
                    items:
                      description: What a revision of a Git repository stood for.
                      properties:
                        commit:
                          type: string
                        repoURL:
                          description: Without credentials.
                          type: string
                        revision:
                          description: The branch, tag or commit, as the spec names it.
                          type: string
                      required:
                      - commit
                      - repoURL
                      - revision
                      type: object
                    type: array
                required:
                - at
                type: object
              result:
                description: Absent while the generators or the template fail.
                nullable: true
                properties:
                  commits:
                    items:
                      description: What a revision of a Git repository stood for.
                      properties:
                        commit:
                          type: string
                        repoURL:
                          description: Without credentials.
                          type: string
                        revision:
                          description: The branch, tag or commit, as the spec names it.
                          type: string
                      required:
                      - commit
                      - repoURL
                      - revision
                      type: object
                    type: array
                  dropped:
                    description: The set's Applications that are no longer generated.
                    items:
                      type: string
                    type: array
                  wanted:
                    additionalProperties:
                      format: int64
                      type: integer
                    description: |-
                      The name of each Application, with the generation at which it is as the template says. That is 0 if it could not
                      be written, or belongs to someone else.
                    type: object
                type: object
              specSince:
                description: When the spec was first seen as it is now.
                format: date-time
                nullable: true
                type: string
            type: object
        required:
        - spec
        title: ApplicationSet
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: clusters.unmoor.dev
spec:
  group: unmoor.dev
  names:
    categories:
    - unmoor
    kind: Cluster
    plural: clusters
    shortNames:
    - ucluster
    singular: cluster
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .metadata.annotations.unmoor\.dev/server
      name: Server
      type: string
    - jsonPath: .status.version
      name: Version
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: State
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A cluster that Applications can be deployed to.
        properties:
          spec:
            description: How to reach a cluster, and what deleting its registration does.
            properties:
              deletionPolicy:
                default: Release
                description: >-
                  Release leaves the workloads running. Drain tears them down before the Cluster
                  goes.
                enum:
                - Release
                - Drain
                type: string
              ephemeral:
                description: Once deleted, the cluster never comes back, so no leftovers are kept for it.
                type: boolean
              kubeconfigSecretRef:
                description: A Secret in the control namespace that holds a kubeconfig.
                properties:
                  key:
                    default: value
                    type: string
                  name:
                    type: string
                required:
                - name
                type: object
              namespaces:
                description: >-
                  If the credentials reach only some namespaces, those namespaces. Unmoor then
                  deploys to no other one.
                items:
                  type: string
                type: array
            required:
            - kubeconfigSecretRef
            type: object
            x-kubernetes-preserve-unknown-fields: true
          status:
            nullable: true
            properties:
              conditions:
                description: Ready, Reconciling and Stalled.
                items:
                  description: >-
                    Condition contains details for one aspect of the current state of this API
                    Resource.
                  properties:
                    lastTransitionTime:
                      description: >-
                        lastTransitionTime is the last time the condition transitioned from one status
                        to another. This should be when the underlying condition changed.  If that is not
                        known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: >-
                        message is a human readable message indicating details about the transition.
                        This may be an empty string.
                      type: string
                    observedGeneration:
                      description: >-
                        observedGeneration represents the .metadata.generation that the condition was
                        set based upon. For instance, if .metadata.generation is currently 12, but the
                        .status.conditions[x].observedGeneration is 9, the condition is out of date with
                        respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: >-
                        reason contains a programmatic identifier indicating the reason for the
                        condition's last transition. Producers of specific condition types may define expected
                        values and meanings for this field, and whether the values are considered a
                        guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
              observedGeneration:
                format: int64
                nullable: true
                type: integer
              version:
                description: The Kubernetes version that it last answered with.
                type: string
            type: object
        required:
        - spec
        title: Cluster
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: inventories.unmoor.dev
spec:
  group: unmoor.dev
  names:
    categories:
    - unmoor
    kind: Inventory
    plural: inventories
    shortNames:
    - uinv
    singular: inventory
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.application.name
      name: Application
      type: string
    - jsonPath: .spec.cluster.name
      name: Cluster
      type: string
    - jsonPath: .spec.intent.action
      name: Intent
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: The record of an Application's objects. Unmoor writes it.
        properties:
          spec:
            description: >-
              What one Application has put on one cluster. It is the only authority to
              delete, and outlives the Application.
            properties:
              account:
                description: The user that applies and deletes run as, if the Project names one.
                type: string
              application:
                description: >-
                  An Application by name. A successor of the same name is the same Application to
                  its Inventory.
                properties:
                  name:
                    type: string
                  namespace:
                    type: string
                required:
                - name
                - namespace
                type: object
              applicationUid:
                description: >-
                  The incarnation of the Application that last used this Inventory. No other may
                  condemn it.
                type: string
              baseline:
                description: >-
                  How many objects there were when nothing was last left to prune. The budget is
                  a share of it.
                format: uint32
                minimum: 0.0
                type: integer
              claims:
                description: Objects in Git that belong to someone else.
                items:
                  description: Where an object lives. It has no version, since one object is served under many.
                  properties:
                    group:
                      type: string
                    kind:
                      type: string
                    name:
                      type: string
                    namespace:
                      type: string
                    owner:
                      description: Who has the object now.
                      type: string
                    withdrawn:
                      description: >-
                        The object has left Git here. The claim stands until whoever wants it now has
                        made their own.
                      type: boolean
                  required:
                  - kind
                  - name
                  - owner
                  type: object
                type: array
              cluster:
                description: A cluster by its identity, and the name that it was last registered under.
                properties:
                  identity:
                    description: "A cluster's identity: the UID of its `kube-system` namespace."
                    type: string
                  name:
                    type: string
                required:
                - identity
                - name
                type: object
              deleteHooks:
                description: The PreDelete and PostDelete hooks that have yet to succeed.
                items:
                  description: >-
                    An object that is created anew for one phase of each sync or teardown, which
                    then waits for it.
                  properties:
                    cleanUp:
                      items:
                        description: When a hook's object is deleted.
                        enum:
                        - BeforeHookCreation
                        - HookSucceeded
                        - HookFailed
                        type: string
                      type: array
                    generatesName:
                      description: The name is only the beginning of each run's.
                      type: boolean
                    group:
                      type: string
                    kind:
                      type: string
                    manifest:
                      description: The manifest, as JSON.
                      type: string
                    name:
                      type: string
                    namespace:
                      type: string
                    phase:
                      description: When a hook runs. Other objects are applied in the phase Sync.
                      enum:
                      - PreSync
                      - Sync
                      - PostSync
                      - SyncFail
                      - PreDelete
                      - PostDelete
                      type: string
                    version:
                      type: string
                    wave:
                      format: int32
                      type: integer
                  required:
                  - kind
                  - manifest
                  - name
                  - phase
                  - version
                  type: object
                type: array
              deletion:
                description: What deleting the Application does.
                properties:
                  policy:
                    description: >-
                      Cascade deletes the Application's objects. Orphan takes Unmoor's marks off them
                      and keeps them.
                    enum:
                    - Cascade
                    - Orphan
                    type: string
                  timeout:
                    description: >-
                      How long the Application may stay in Terminating, such as 90s or 2h, or Never.
                      The default is 15m.
                    nullable: true
                    type: string
                type: object
                x-kubernetes-preserve-unknown-fields: true
              dependsOn:
                items:
                  description: >-
                    An Application by name. A successor of the same name is the same Application to
                    its Inventory.
                  properties:
                    name:
                      type: string
                    namespace:
                      type: string
                  required:
                  - name
                  - namespace
                  type: object
                type: array
              destination:
                description: The Application's destination when it last used this Inventory.
                type: string
              entries:
                items:
                  description: Where an object lives. It has no version, since one object is served under many.
                  properties:
                    account:
                      description: The user that applied the object, if the Application now runs as another one.
                      type: string
                    added:
                      description: >-
                        The object was created while others waited to be pruned, so the budget does not
                        count it as one that stays.
                      type: boolean
                    approved:
                      description: A person has approved pruning the object with this UID.
                      type: boolean
                    checksum:
                      description: >-
                        Of the manifest as last applied, or for a hook the name of its run. Absent when
                        an apply is due.
                      type: string
                    deferred:
                      description: |-
                        For a Namespace or CRD that waits for other Applications' objects, what it waits for. Its own Application does
                        not wait with it.
                      type: string
                    deleting:
                      description: The cluster has accepted Unmoor's DELETE, and the object is still terminating.
                      type: boolean
                    dropped:
                      description: The object was not in Git at the last comparison.
                      type: boolean
                    epoch:
                      description: >-
                        Raised whenever an intent is withdrawn, and written to the object by the next
                        apply.
                      format: uint32
                      minimum: 0.0
                      type: integer
                    expires:
                      description: The object is a Job with a TTL, so its absence means that it has finished.
                      type: boolean
                    failed:
                      description: >-
                        The Job with a TTL was seen to fail, so its absence does not mean that it is
                        done.
                      type: boolean
                    fields:
                      description: A fingerprint of the fields that the last apply left us managing.
                      type: string
                    generation:
                      description: For a child Application or ApplicationSet, its generation after the last apply.
                      format: int64
                      type: integer
                    group:
                      type: string
                    intent:
                      description: |-
                        Stale: the object has left Git, and pruning was asked for. Spent: it is a hook whose run is over. Replace: an
                        immutable field has changed, and the manifest asks for a new object then.
                      enum:
                      - Stale
                      - Spent
                      - Replace
                      - null
                      nullable: true
                      type: string
                    kind:
                      type: string
                    name:
                      type: string
                    namespace:
                      type: string
                    origin:
                      description: >-
                        Created objects are ours to delete. Borrowed ones were there before, and are
                        never deleted.
                      enum:
                      - Created
                      - Borrowed
                      type: string
                    retained:
                      description: >-
                        For a Namespace or CRD that could not be deleted, what was in it. It stays on
                        record until a person decides.
                      type: string
                    role:
                      description: >-
                        Hooks are never pruned. A DeleteHook, and what ServesPostDelete, stay until the
                        last delete hook has succeeded.
                      enum:
                      - Object
                      - ServesPostDelete
                      - SyncHook
                      - DeleteHook
                      type: string
                    uid:
                      description: Absent from just before the object is created until the reply is on record.
                      nullable: true
                      type: string
                    wave:
                      format: int32
                      type: integer
                  required:
                  - kind
                  - name
                  - origin
                  type: object
                type: array
              ephemeral:
                description: The Cluster said that it never comes back.
                type: boolean
              explanation:
                description: Why the Application was released before its objects were gone.
                type: string
              foreign:
                description: >-
                  What another tool says that it has deployed. It carries no proof of ours, so it
                  is only ever read.
                nullable: true
                properties:
                  deployer:
                    description: The other tool's object on the hub.
                    properties:
                      group:
                        type: string
                      kind:
                        type: string
                      name:
                        type: string
                      namespace:
                        type: string
                    required:
                    - kind
                    - name
                    type: object
                  isDelegate:
                    description: That object is Unmoor's own, and may still exist.
                    type: boolean
                  objects:
                    items:
                      description: Where an object lives. It has no version, since one object is served under many.
                      properties:
                        group:
                          type: string
                        kind:
                          type: string
                        name:
                          type: string
                        namespace:
                          type: string
                      required:
                      - kind
                      - name
                      type: object
                    type: array
                  uid:
                    description: Absent until it has been seen to exist.
                    nullable: true
                    type: string
                required:
                - deployer
                type: object
              history:
                description: The latest syncs, oldest first.
                items:
                  description: A whole sync that succeeded.
                  properties:
                    at:
                      description: >-
                        Time is a wrapper around time.Time which supports correct marshaling to YAML
                        and JSON.  Wrappers are provided for many of the factory methods that the time
                        package offers.
                      format: date-time
                      nullable: true
                      type: string
                    number:
                      format: uint32
                      minimum: 0.0
                      type: integer
                    revision:
                      type: string
                    rollback:
                      description: The number of the sync that it went back to.
                      format: uint32
                      minimum: 0.0
                      nullable: true
                      type: integer
                    sources:
                      description: As they were then, without credentials in their URLs.
                      items:
                        description: >-
                          A directory in a Git repository, or a Helm chart in a chart repository or an
                          OCI registry.
                        properties:
                          chart:
                            description: The name of a chart, if the repository is not Git.
                            type: string
                          directory:
                            description: Which files of a directory are read as manifests.
                            nullable: true
                            properties:
                              exclude:
                                description: A pattern for the paths to leave out.
                                type: string
                              include:
                                description: >-
                                  A pattern for the paths to read, from the directory, such as {*.yaml,base/*}. A
                                  * also matches slashes.
                                type: string
                              recurse:
                                description: Read its subdirectories too.
                                type: boolean
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          helm:
                            description: How a chart is rendered.
                            nullable: true
                            properties:
                              apiVersions:
                                description: The default is what the cluster serves.
                                items:
                                  type: string
                                type: array
                              fileParameters:
                                description: Single values that are the contents of files, as for helm --set-file.
                                items:
                                  properties:
                                    name:
                                      type: string
                                    path:
                                      type: string
                                  required:
                                  - name
                                  - path
                                  type: object
                                type: array
                              ignoreMissingValueFiles:
                                type: boolean
                              kubeVersion:
                                description: The default is the cluster's version.
                                type: string
                              namespace:
                                description: The release's namespace. The default is the destination's.
                                type: string
                              parameters:
                                description: Single values, as for helm --set. They win over all others.
                                items:
                                  properties:
                                    forceString:
                                      description: Keeps a value such as 1 or true as text.
                                      type: boolean
                                    name:
                                      type: string
                                    value:
                                      type: string
                                  required:
                                  - name
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                type: array
                              passCredentials:
                                description: >-
                                  Sends the repository's credentials to whichever host its index names for the
                                  chart.
                                type: boolean
                              releaseName:
                                description: The default is the Application's name.
                                type: string
                              skipCrds:
                                description: Leaves out the chart's crds directory.
                                type: boolean
                              skipSchemaValidation:
                                type: boolean
                              skipTests:
                                description: A chart's tests are not deployed either way.
                                type: boolean
                              valueFiles:
                                description: |-
                                  From the chart's directory, from the repository's root if they begin with a slash, or from another source's as
                                  $ref/path. Later ones win.
                                items:
                                  type: string
                                type: array
                              values:
                                description: Values as YAML text. They win over valueFiles.
                                type: string
                              valuesObject:
                                description: Values as a map, in place of the text.
                                nullable: true
                                type: object
                                x-kubernetes-preserve-unknown-fields: true
                              version:
                                description: v3 or v4. Either is rendered by the helm that is installed.
                                type: string
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          kustomize:
                            description: Edits to a kustomization, which are made before it is built.
                            nullable: true
                            properties:
                              commonAnnotations:
                                additionalProperties:
                                  type: string
                                type: object
                              commonAnnotationsEnvsubst:
                                description: Fills in variables such as $ARGOCD_APP_NAME in commonAnnotations.
                                type: boolean
                              commonLabels:
                                additionalProperties:
                                  type: string
                                type: object
                              components:
                                description: Directories, from the kustomization's.
                                items:
                                  type: string
                                type: array
                              forceCommonAnnotations:
                                description: Lets commonAnnotations replace the kustomization's own.
                                type: boolean
                              forceCommonLabels:
                                description: Lets commonLabels replace the kustomization's own.
                                type: boolean
                              ignoreMissingComponents:
                                type: boolean
                              images:
                                description: As for kustomize edit set image, such as web=example.com/web:1.2.
                                items:
                                  type: string
                                type: array
                              labelIncludeTemplates:
                                description: With labelWithoutSelector, puts them in Pod templates after all.
                                type: boolean
                              labelWithoutSelector:
                                description: Keeps commonLabels out of selectors and Pod templates.
                                type: boolean
                              namePrefix:
                                type: string
                              nameSuffix:
                                type: string
                              namespace:
                                type: string
                              patches:
                                description: Added to the kustomization's own.
                                items:
                                  description: An item of a kustomization's patches. Kustomize checks its fields.
                                  properties:
                                    patch:
                                      description: A strategic merge patch or a JSON patch, as text.
                                      type: string
                                  type: object
                                  x-kubernetes-preserve-unknown-fields: true
                                type: array
                              replicas:
                                items:
                                  properties:
                                    count:
                                      description: >-
                                        IntOrString is a type that can hold an int32 or a string.  When used in JSON or
                                        YAML marshalling and unmarshalling, it produces or consumes the inner type. 
                                        This allows you to have, for example, a JSON field that can accept a name or number.
                                      x-kubernetes-int-or-string: true
                                    name:
                                      type: string
                                  required:
                                  - count
                                  - name
                                  type: object
                                type: array
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          name:
                            description: A name for people.
                            type: string
                          path:
                            description: >-
                              The directory, from the root of the repository. Its files say whether it is a
                              chart, a kustomization or neither.
                            type: string
                          ref:
                            description: Lets other sources take value files from this one, as $ref/path.
                            type: string
                          repoURL:
                            type: string
                          targetRevision:
                            description: >-
                              A branch, tag or commit, by default HEAD. For a chart, a version or a range of
                              versions.
                            type: string
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      type: array
                  required:
                  - number
                  - revision
                  - sources
                  type: object
                type: array
              incomplete:
                description: >-
                  The cluster may hold marked objects that have no entry. A sweep by label finds
                  them and clears this.
                type: boolean
              intent:
                description: What is to become of every entry.
                nullable: true
                properties:
                  action:
                    enum:
                    - Teardown
                    - Orphan
                    type: string
                  cause:
                    description: What led to it.
                    type: string
                  since:
                    description: >-
                      Time is a wrapper around time.Time which supports correct marshaling to YAML
                      and JSON.  Wrappers are provided for many of the factory methods that the time
                      package offers.
                    format: date-time
                    type: string
                required:
                - action
                - cause
                - since
                type: object
              operation:
                description: The latest sync.
                nullable: true
                properties:
                  failure:
                    nullable: true
                    properties:
                      message:
                        type: string
                      reason:
                        type: string
                      retryAt:
                        description: >-
                          Time is a wrapper around time.Time which supports correct marshaling to YAML
                          and JSON.  Wrappers are provided for many of the factory methods that the time
                          package offers.
                        format: date-time
                        nullable: true
                        type: string
                    required:
                    - message
                    - reason
                    type: object
                  finished:
                    description: The last wave that this attempt has finished.
                    nullable: true
                    properties:
                      number:
                        format: int32
                        type: integer
                      phase:
                        description: When a hook runs. Other objects are applied in the phase Sync.
                        enum:
                        - PreSync
                        - Sync
                        - PostSync
                        - SyncFail
                        - PreDelete
                        - PostDelete
                        type: string
                    required:
                    - number
                    - phase
                    type: object
                  generation:
                    description: Of the Application, when it began.
                    format: int64
                    nullable: true
                    type: integer
                  hooks:
                    description: The hooks that have ended in this attempt.
                    items:
                      description: Where an object lives. It has no version, since one object is served under many.
                      properties:
                        group:
                          type: string
                        isSpent:
                          description: Its delete policy asks for it to go when the attempt is over.
                          type: boolean
                        kind:
                          type: string
                        name:
                          type: string
                        namespace:
                          type: string
                        phase:
                          description: When a hook runs. Other objects are applied in the phase Sync.
                          enum:
                          - PreSync
                          - Sync
                          - PostSync
                          - SyncFail
                          - PreDelete
                          - PostDelete
                          type: string
                        succeeded:
                          type: boolean
                      required:
                      - kind
                      - name
                      - phase
                      - succeeded
                      type: object
                    type: array
                  inputs:
                    description: A digest of the files and options that were rendered.
                    type: string
                  interrupts:
                    description: >-
                      The sync before it had not succeeded. One of chosen objects does not make up
                      for that.
                    type: boolean
                  number:
                    description: Counts the syncs of this Inventory.
                    format: uint32
                    minimum: 0.0
                    type: integer
                  progress:
                    enum:
                    - Running
                    - Failed
                    - Succeeded
                    - Failing
                    - Retrying
                    type: string
                  request:
                    description: Absent if automation began it.
                    nullable: true
                    properties:
                      id:
                        type: string
                      objects:
                        description: If any are named, only these are applied or pruned, and no hook runs.
                        items:
                          description: Where an object lives. It has no version, since one object is served under many.
                          properties:
                            group:
                              type: string
                            kind:
                              type: string
                            name:
                              type: string
                            namespace:
                              type: string
                          required:
                          - kind
                          - name
                          type: object
                        type: array
                      prune:
                        default: false
                        type: boolean
                      revision:
                        description: The commit whose plan the person saw. At any other the request is void.
                        type: string
                      rollback:
                        description: The number of the earlier sync to go back to.
                        format: uint32
                        minimum: 0.0
                        nullable: true
                        type: integer
                    required:
                    - id
                    type: object
                  retries:
                    format: uint32
                    minimum: 0.0
                    type: integer
                  revision:
                    type: string
                  since:
                    description: >-
                      Time is a wrapper around time.Time which supports correct marshaling to YAML
                      and JSON.  Wrappers are provided for many of the factory methods that the time
                      package offers.
                    format: date-time
                    nullable: true
                    type: string
                required:
                - inputs
                - number
                - progress
                - revision
                type: object
              pendingChildren:
                description: >-
                  Child Applications that are not yet as Git wants them, and so cannot have made
                  their own claims.
                items:
                  description: >-
                    An Application by name. A successor of the same name is the same Application to
                    its Inventory.
                  properties:
                    name:
                      type: string
                    namespace:
                      type: string
                  required:
                  - name
                  - namespace
                  type: object
                type: array
              pendingSets:
                description: Child ApplicationSets that are not yet as Git wants them.
                items:
                  description: >-
                    An Application by name. A successor of the same name is the same Application to
                    its Inventory.
                  properties:
                    name:
                      type: string
                    namespace:
                      type: string
                  required:
                  - name
                  - namespace
                  type: object
                type: array
              project:
                description: The Application's Project when it last used this Inventory.
                type: string
              prune:
                description: The prune that the stale entries belong to.
                nullable: true
                properties:
                  awaiting:
                    description: Applications that may want these objects, and have not recorded their claims.
                    items:
                      description: >-
                        An Application by name. A successor of the same name is the same Application to
                        its Inventory.
                      properties:
                        name:
                          type: string
                        namespace:
                          type: string
                      required:
                      - name
                      - namespace
                      type: object
                    type: array
                  awaitingSets:
                    description: ApplicationSets that have not recorded what they want.
                    items:
                      description: >-
                        An Application by name. A successor of the same name is the same Application to
                        its Inventory.
                      properties:
                        name:
                          type: string
                        namespace:
                          type: string
                      required:
                      - name
                      - namespace
                      type: object
                    type: array
                  awaitsBriefly:
                    description: >-
                      Some of those that are awaited will answer by themselves, so even an approved
                      object waits.
                    type: boolean
                  cause:
                    description: The commits that led to it, and their authors.
                    type: string
                  hasApprovals:
                    description: A person has approved some of its objects, so the others need approval too.
                    type: boolean
                  hasHandedOver:
                    description: >-
                      It has passed something to another Application, so it is a move and not a
                      replacement of everything.
                    type: boolean
                  requested:
                    description: A person asked for it, so it stands whatever the sync policy says.
                    type: boolean
                  revision:
                    description: The commit that they were last found absent from.
                    type: string
                  since:
                    description: >-
                      Time is a wrapper around time.Time which supports correct marshaling to YAML
                      and JSON.  Wrappers are provided for many of the factory methods that the time
                      package offers.
                    format: date-time
                    type: string
                required:
                - revision
                - since
                type: object
              renderedFrom:
                description: |-
                  A digest of all that a chart was rendered from, once its objects are applied. While that stays the same they
                  are not applied again, even if the chart draws random values.
                type: string
              unregisteredSince:
                description: When this leftover's cluster was first found not to be registered.
                format: date-time
                nullable: true
                type: string
            required:
            - application
            - cluster
            type: object
        required:
        - spec
        title: Inventory
        type: object
    served: true
    storage: true
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: projects.unmoor.dev
spec:
  group: unmoor.dev
  names:
    categories:
    - unmoor
    kind: Project
    plural: projects
    shortNames:
    - uproject
    singular: project
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.description
      name: Description
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: What a group of Applications may do. Deleting it pauses them.
        properties:
          spec:
            description: >-
              Patterns take *, ?, [a-z] and {a,b}. In the Project "default", a list that is
              left out allows everything.
            properties:
              administers:
                description: |-
                  Its Applications may deploy to the hub what gives the rights of any Project: Projects, Clusters, other Projects'
                  Applications, and objects in the control namespace.
                type: boolean
              clusterResourceBlacklist:
                items:
                  description: Each is a pattern.
                  properties:
                    group:
                      description: Empty for the core group.
                      type: string
                    kind:
                      type: string
                    name:
                      description: The default is any.
                      type: string
                  required:
                  - kind
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              clusterResourceWhitelist:
                description: The cluster-scoped kinds that are allowed. Without it, none is.
                items:
                  description: Each is a pattern.
                  properties:
                    group:
                      description: Empty for the core group.
                      type: string
                    kind:
                      type: string
                    name:
                      description: The default is any.
                      type: string
                  required:
                  - kind
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                nullable: true
                type: array
              description:
                type: string
              destinationServiceAccounts:
                description: >-
                  The accounts that applies and deletes run as. The first that matches is used,
                  and one must.
                items:
                  properties:
                    defaultServiceAccount:
                      description: Its name in the destination namespace, or namespace:name.
                      type: string
                    namespace:
                      description: A pattern for the destination namespace.
                      type: string
                    server:
                      description: A pattern for the cluster's URL.
                      type: string
                  required:
                  - defaultServiceAccount
                  - server
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              destinations:
                description: The clusters and namespaces that may be deployed to.
                items:
                  description: Each is a pattern. One that begins with ! denies.
                  properties:
                    name:
                      type: string
                    namespace:
                      type: string
                    server:
                      type: string
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                nullable: true
                type: array
              namespaceResourceBlacklist:
                items:
                  description: Each is a pattern.
                  properties:
                    group:
                      description: Empty for the core group.
                      type: string
                    kind:
                      type: string
                    name:
                      description: The default is any.
                      type: string
                  required:
                  - kind
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              namespaceResourceWhitelist:
                description: The namespaced kinds that are allowed. Without it, all are.
                items:
                  description: Each is a pattern.
                  properties:
                    group:
                      description: Empty for the core group.
                      type: string
                    kind:
                      type: string
                    name:
                      description: The default is any.
                      type: string
                  required:
                  - kind
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                nullable: true
                type: array
              sourceNamespaces:
                description: >-
                  Patterns for the namespaces whose Applications may use it, beside the control
                  namespace.
                items:
                  type: string
                type: array
              sourceRepos:
                description: Patterns for the repositories that may be used. One that begins with ! denies.
                items:
                  type: string
                nullable: true
                type: array
            type: object
            x-kubernetes-preserve-unknown-fields: true
        required:
        - spec
        title: Project
        type: object
    served: true
    storage: true
