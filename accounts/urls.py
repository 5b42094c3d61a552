from django.urls import path

from accounts import sign_in, views

urlpatterns = [
    path("", views.account, name="account"),
    path("login/", sign_in.SignInView.as_view(), name="account_login"),
    path("resume/", sign_in.resume, name="resume"),
    path("setup/<slug:secret>/", views.setup, name="setup"),
    path("tokens/", views.create_token, name="create-token"),
    path("tokens/<int:token_id>/revoke/", views.revoke_token, name="revoke-token"),
]
