---
rehearsal_profile: smoke
